#pragma once

// The parts that target.cpp puts together.

#include "targets/arm/registers.hpp"
#include "targets/target.hpp"

namespace jitrig::arm {

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin);
std::unique_ptr<Decoder> make_decoder(const Abi& abi);

} // namespace jitrig::arm
