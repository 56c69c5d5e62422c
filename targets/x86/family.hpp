#pragma once

// The parts that target.cpp puts together.

#include "targets/target.hpp"
#include "targets/x86/registers.hpp"

namespace jitrig::x86 {

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin);
std::unique_ptr<Decoder> make_decoder(const Abi& abi);

std::vector<DwarfRegister> system_call_arguments(const Abi& abi);

} // namespace jitrig::x86
