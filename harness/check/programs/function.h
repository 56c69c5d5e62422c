// Defines `void name(long)` in assembly, with an FDE.
#pragma once

#define FUNCTION(name, body)                                                                       \
  void name(long);                                                                                 \
  __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc; " body  \
          "; .cfi_endproc; .size " #name ", .-" #name)
