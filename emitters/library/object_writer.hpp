#pragma once

// The steps of `write_object`, for the guest's executable and for scenarios that damage an object.

#include "emitters/library/elf_image.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

Error write_object(const Abi& abi, std::span<const Function> functions, const Options& options,
                   Bytes& object);

/// Adds to `image` the functions' symbols, `.opd` for their descriptors, the DWARF sections and the
/// unwind table, and sets its type. A function that no section of `image` holds yet gets a NOBITS
/// one: `.text`, then `.text.1` and so on. `write_elf` does the rest.
Error describe_functions(const Abi& abi, std::span<const Function> functions,
                         const Options& options, ElfImage& image);

} // namespace jitrig::emit
