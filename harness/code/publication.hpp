#pragma once

#include "harness/code/code_unit.hpp"
#include "harness/object/range_index.hpp"

#include <jitrig/emit.hpp>

namespace jitrig {

/// Nanoseconds of CLOCK_MONOTONIC, which is the clock that perf asks of a jitdump.
using Time = std::uint64_t;

constexpr Time end_of_time = ~Time{0};

Time current_time();

/// As much of a function as is kept and listed. A symbol may span a JIT's whole arena.
constexpr std::uint64_t max_listed_code = 1U << 20U;

Bytes read_listed_code(AddressRange function, Memory& memory);

/// What one of perf's files says of one function.
struct Publication {
  Origin origin = Origin::jitdump;
  std::string name{};
  Address address = 0; ///< With the mode bit, if the file gives that.
  std::uint64_t size = 0;
  Bytes code{}; ///< A jitdump's own copy, or what was in memory when a map's line was written.
  Bytes table{};
  Bytes search_table{};
  std::vector<emit::Line> lines{};
  Time stamp = 0;        ///< Zero where the file gives none.
  std::uint32_t pid = 0; ///< Likewise.
  /// How far past the code's end, rounded up to 8, the mapping that `perf inject` makes reaches.
  std::uint64_t mapped_table_size = 0;
  std::string why_lost{}; ///< To the real perf; empty if it finds the record.

  AddressRange mapping(const Abi& abi) const {
    return range_from(abi.without_mode(address),
                      mapped_table_size != 0 ? align_up(size, 8) + mapped_table_size : size);
  }
  AddressRange range(const Abi& abi) const {
    return {abi.without_mode(address), abi.without_mode(address) + size};
  }
};

/// What reports call the unit of a function that has no object of its own.
std::string unit_name(Origin origin);

/// The object that `perf inject` would make of it. Throws `Error` if no object can hold it.
std::shared_ptr<CodeUnit> make_unit(const Abi& abi, const Publication& publication);

/// One with no functions and no table, which stands for any code of that origin.
std::shared_ptr<CodeUnit> make_empty_unit(const Abi& abi, Origin origin);

} // namespace jitrig
