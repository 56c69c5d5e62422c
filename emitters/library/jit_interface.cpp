#include "emitters/library/jit_interface.hpp"

// Weak, so that a program with another JIT has one of each, which is all that a debugger watches.
extern "C" {

[[gnu::weak, gnu::used]] constinit jitrig::emit::JitDescriptor __jit_debug_descriptor{};

[[gnu::weak, gnu::used, gnu::noinline]] void __jit_debug_register_code() {
  // The debugger's breakpoint is here. Mentioning the descriptor keeps a linker from folding this
  // into some other empty function.
  asm volatile("" : : "r"(&__jit_debug_descriptor) : "memory");
}
}
