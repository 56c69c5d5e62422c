// Reads bytes that no function's profile has reached, to tell code from padding and data.
#pragma once

#include "harness/explain/stubs.hpp"
#include "harness/report/result.hpp"
#include "harness/unwind/assembly/profiler.hpp"

namespace jitrig {

/// The instructions that branches lead to from one start. Nothing in them contradicts their being
/// code, which is true of some data too.
struct Routine {
  AddressRange range{}; ///< From the start to the furthest of them.
  std::uint8_t mode = 0;
  std::uint64_t instructions = 0;
  std::optional<Address> first_call{};
  bool returns = false;
  bool returns_intact = false; ///< As `Profile::returns_intact`, if that was asked for.
  bool follows_data = false;   ///< Or what looks like data, since the routine before it.
  StubShape shape{};
};

struct Scan {
  std::vector<Routine> routines{}; ///< Ascending.
  std::uint64_t doubtful = 0;      ///< How many instructions the other bytes would be.
};

class CodeScanner {
public:
  CodeScanner(assembly::Profiler& profiler, Memory& memory);

  /// Leaves out padding and what is marked as data. Absent code counts one for every four bytes.
  std::uint64_t count_instructions(AddressRange range, std::uint8_t mode);
  /// `is_code` says that the range is a function, whose routines need no proof.
  Scan scan(AddressRange range, bool is_code);
  /// The first few instructions.
  std::vector<ListingLine> list(AddressRange range, std::uint8_t mode, Address function_start);

private:
  enum class Mark : std::uint8_t { free, starts_instruction, inside_instruction };
  struct Walk;

  /// What the size of an instruction is a multiple of.
  std::uint8_t unit_of(std::uint8_t mode) const { return units_[mode != 0 ? 1 : 0]; }
  bool load(AddressRange range);
  std::optional<Instruction> decode(Address address, std::uint8_t mode) const;
  bool is_free(Address address) const;
  bool is_zero(Address address, std::size_t size) const;
  Address skip_filling(Address address) const;
  Address skip_padding(Address address, std::uint8_t mode) const;
  std::optional<Routine> find_routine(Address start, std::uint8_t mode, bool is_code);
  bool follow(Walk& walk, Address start, std::uint8_t mode, bool is_code);
  bool follow_block(Walk& walk, Address address);
  void unmark(Walk& walk, std::size_t kept);

  assembly::Profiler& profiler_;
  const ObjectFile& object_;
  const Abi& abi_;
  Memory& memory_;
  const std::vector<AddressRange>& data_;
  std::array<std::uint8_t, 2> units_;

  // The range that is being read.
  AddressRange range_;
  ByteView code_;
  Bytes from_memory_;
  std::vector<Mark> marks_; ///< One for each byte, during a scan.
  std::uint64_t steps_left_ = 0;
};

} // namespace jitrig
