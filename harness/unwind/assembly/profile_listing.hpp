#pragma once

#include "harness/unwind/assembly/profiler.hpp"

namespace jitrig::assembly {

/// Its name, made printable, or its address where it has none.
std::string title_of(const FunctionSymbol& function);

/// Each instruction, with its row before it runs.
std::string list_profile(Profiler& profiler, const FunctionSymbol& function, ByteView code,
                         const Profile& profile);
/// Every function's. `memory` serves the code of NOBITS text.
std::string list_profiles(const ObjectFile& object, Memory* memory = nullptr);

} // namespace jitrig::assembly
