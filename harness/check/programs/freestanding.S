// A static program with no C library. Each targets/*/freestanding.S is appended to this, and the one
// for the target defines `faulty`, whose CFA is off by ERROR bytes at the instructions that it marks
// as `wrong`. The assembler lists their offsets in a section of their own.

#if defined __x86_64__
#define RETURN_COLUMN 16
#elif defined __i386__
#define RETURN_COLUMN 8
#elif defined __aarch64__
#define RETURN_COLUMN 30
#elif defined __powerpc__
#define RETURN_COLUMN 65
#elif defined __mips__
#define RETURN_COLUMN 31
#elif defined __sparc__
#define RETURN_COLUMN 15
#elif defined __arm__ || defined __s390x__
#define RETURN_COLUMN 14
#else
#define RETURN_COLUMN 1
#endif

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
.irp entry, _start, __start
.ifc \name, \entry
  .cfi_undefined RETURN_COLUMN
.endif
.endr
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
