#pragma once

// DWARF numbers, which are also the slots.

#include "targets/abi.hpp"

namespace jitrig::x86 {

constexpr DwarfRegister rax = 0, rdx = 1, rcx = 2, rbx = 3, rsi = 4, rdi = 5, rbp = 6, rsp = 7;
constexpr DwarfRegister r8 = 8, r9 = 9, r10 = 10, r11 = 11, r12 = 12, r13 = 13, r14 = 14, r15 = 15;
constexpr DwarfRegister rip = 16;

constexpr DwarfRegister eax = 0, ecx = 1, edx = 2, ebx = 3, esp = 4, ebp = 5, esi = 6, edi = 7;
constexpr DwarfRegister eip = 8;

std::span<const Abi> abis();

} // namespace jitrig::x86
