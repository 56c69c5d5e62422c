#pragma once

// The parts that target.cpp puts together.

#include "targets/aarch64/registers.hpp"
#include "targets/target.hpp"

namespace jitrig::aarch64 {

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin);
std::unique_ptr<Decoder> make_decoder(const Abi& abi);

} // namespace jitrig::aarch64
