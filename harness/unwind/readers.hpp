// The three kinds of program that unwind. Each has its own table, and its own way of reading it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace jitrig {

enum class Reader : std::uint8_t { exceptions, debugger, perf };

constexpr std::array every_reader{Reader::exceptions, Reader::debugger, Reader::perf};

/// A set of them.
using Readers = std::uint8_t;

constexpr Readers reader_bit(Reader reader) { return 1U << static_cast<unsigned>(reader); }
constexpr Readers all_readers = 7;

inline std::string reader_name(Reader reader) {
  constexpr std::array<std::string_view, 3> names{"exceptions", "debugger", "perf"};
  return std::string(names.at(static_cast<std::size_t>(reader)));
}

inline std::vector<std::string> reader_names(Readers readers) {
  std::vector<std::string> names;
  for (const Reader reader : every_reader) {
    if ((readers & reader_bit(reader)) != 0) {
      names.push_back(reader_name(reader));
    }
  }
  return names;
}

} // namespace jitrig
