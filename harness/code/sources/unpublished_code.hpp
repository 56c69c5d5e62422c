// Generated code of which the program has said nothing, or nothing yet.
#pragma once

#include "harness/code/code_map.hpp"
#include "targets/decoder.hpp"

namespace jitrig {

/// Makes a function of the code that is about to run at `pc`, and adds it to the map. It ends where
/// no branch leads on, or at the next known code. A later call into its middle starts another.
void add_unpublished_function(const Abi& abi, CodeMap& code, Decoder& decoder, Address pc,
                              std::size_t number, Memory& memory);

} // namespace jitrig
