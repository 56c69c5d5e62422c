#pragma once

// The parts that target.cpp puts together.

#include "targets/aarch64/registers.hpp"
#include "targets/target.hpp"

struct uc_struct;

namespace jitrig::aarch64 {

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin);
std::unique_ptr<Decoder> make_decoder(const Abi& abi);
const EngineBinding& bind_engines(const Abi& abi);
/// Without signing, `paciasp` and its kin do nothing, as on an older CPU.
void set_signing(uc_struct* unicorn, Address spare_page, bool is_on);

} // namespace jitrig::aarch64
