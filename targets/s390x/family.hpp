#pragma once

// The parts that target.cpp puts together.

#include "targets/s390x/registers.hpp"
#include "targets/target.hpp"

namespace jitrig::s390x {

std::span<const Abi> abis();
std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin);
std::unique_ptr<Decoder> make_decoder(const Abi& abi);

} // namespace jitrig::s390x
