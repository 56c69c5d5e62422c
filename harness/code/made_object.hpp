// Code that is published without an ELF object is given one, so that all code is read in one way.
#pragma once

#include "harness/object/object_file.hpp"

#include <jitrig/emit.hpp>

namespace jitrig {

/// A table or other data, at the address that its pointers count from.
struct PlacedSection {
  std::string name{};
  Address address = 0;
  ByteView bytes{};
};

/// `code` is the function's, or empty. Its events are not used, and its lines only if they fit it.
/// Throws `Error` for a function that no object can hold.
ObjectFile make_object(const Abi& abi, emit::Function function, ByteView code = {},
                       std::span<const PlacedSection> sections = {});

/// For any number of functions, which may overlap, in one section.
ObjectFile make_object(const Abi& abi, std::span<const emit::Function> functions,
                       std::span<const PlacedSection> sections);

} // namespace jitrig
