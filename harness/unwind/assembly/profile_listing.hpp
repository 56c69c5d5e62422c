#pragma once

#include "harness/unwind/assembly/profiler.hpp"

namespace jitrig::assembly {

/// Its name, made printable, or its address where it has none.
std::string title_of(const FunctionSymbol& function);

/// Each instruction, with its row before it runs.
std::string list_profile(Profiler& profiler, const FunctionSymbol& function, ByteView code,
                         const Profile& profile);
/// Prints that of each selected function. `memory` serves the code of NOBITS text.
void list_profiles(const ObjectFile& object, Memory* memory, const FunctionFilter& is_selected,
                   const std::function<void(std::string_view)>& print);

} // namespace jitrig::assembly
