// A static program with no C library. Each targets/*/freestanding.S is appended to this, and the one
// for the target defines `faulty`, whose CFA is off by ERROR bytes at the instructions that it marks
// as `wrong`. The assembler lists their offsets in a section of their own.

.macro function name
  .globl \name
  .type \name, %function
  .balign 4
#ifdef __thumb__
  .thumb_func
#endif
\name:
.L\name:
  .cfi_startproc
.endm

.macro end name
  .cfi_endproc
  .size \name, . - .L\name
.endm

.macro wrong
9:
  .pushsection .wrong_offsets, "a"
  .byte 9b - .Lfaulty
  .popsection
.endm

  .text
