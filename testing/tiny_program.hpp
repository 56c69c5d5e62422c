#pragma once

// The smallest program that both engines run: one writable, executable segment and no sections.

#include "harness/support/files.hpp"
#include "targets/target.hpp"

namespace jitrig::testing {

class TinyProgram {
public:
  static constexpr Address origin = 0x401000;
  /// One page.
  static constexpr Address data_address = 0x405000;

  explicit TinyProgram(const Target& target) : target_(target), code_(target.assembler(origin)) {}

  /// Execution starts at its first instruction.
  Assembler& code() { return *code_; }
  DwarfRegister scratch(std::size_t index) const { return code_->roles().scratch.at(index); }
  /// The address of a `nop`, which this appends.
  Address mark();
  void exit_with(std::uint64_t status);
  /// Puts bytes anywhere from `origin` to the end of the data, over the assembler's.
  void place(Address address, ByteView bytes);
  /// Finishes the code, and writes the file.
  std::filesystem::path write();

private:
  const Target& target_;
  std::unique_ptr<Assembler> code_;
  std::vector<std::pair<Address, Bytes>> placed_;
  TemporaryDirectory directory_;
};

} // namespace jitrig::testing
