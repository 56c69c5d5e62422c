#pragma once

// Holds encoders and decoders to clang's assembler, one line of a test for each instruction.

#include "targets/target.hpp"

#include <functional>

namespace jitrig::testing {

constexpr Address snippet_origin = 0x400000;

bool has_clang_and_lld();

/// The code of each text, which lie end to end from `snippet_origin`. `preamble` holds directives.
std::vector<Bytes> assemble_with_clang(const Target& target, const std::vector<std::string>& texts,
                                       const std::string& preamble = {});

struct Encoding {
  std::function<void(Assembler&)> operation{};
  std::string text{};
};

/// Each operation, on an assembler of its own, must give the bytes that clang gives for its text.
void check_encodings(const Target& target, const std::string& preamble,
                     const std::vector<Encoding>& encodings);

/// For a branch to refer back to.
inline Label nop_with_label(Assembler& assembler) {
  const Label label = assembler.new_label();
  assembler.bind(label);
  assembler.nop();
  return label;
}

struct Decoding {
  std::string text{};
  /// Such as "sp=sp-16", "[sp+8]:8=ra" or "if jump .+8 delayed". Addresses near the instruction are
  /// given from it; `f()` is a computed value, and `?` any other.
  std::string meaning{};
};

void check_decodings(const Target& target, const std::string& preamble,
                     const std::vector<Decoding>& decodings);

/// Each text, once clang has assembled it, must be listed as it was written.
void check_listings(const Target& target, const std::string& preamble,
                    const std::vector<std::string>& texts);

} // namespace jitrig::testing
