#pragma once

// The one place that includes Capstone, and absorbs the differences between versions 4 and 5.

#include "targets/bytes.hpp"

#include <capstone/capstone.h>

#include <optional>
#include <string>

namespace jitrig {

/// Starts at its first use, since most decoders need it only to print a listing.
class Capstone {
public:
  /// `mode` is a set of `cs_mode` bits.
  Capstone(cs_arch architecture, int mode) : architecture_(architecture), mode_(mode) {}
  Capstone(const Capstone&) = delete;
  Capstone& operator=(const Capstone&) = delete;
  ~Capstone();

  /// One instruction with its details, valid until the next call. Null for an unknown one.
  const cs_insn* decode(ByteView code, Address address);
  std::optional<std::string> text(ByteView code, Address address);
  /// For the details of what `decode` returned.
  csh handle() const { return handle_; }

private:
  void start();

  cs_arch architecture_;
  int mode_;
  csh handle_ = 0;
  cs_insn* instruction_ = nullptr;
};

} // namespace jitrig
