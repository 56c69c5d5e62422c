// A function for harness/check/programs/freestanding.S, which explains the macros.
#ifdef __mips__
  .set noreorder
#ifdef __mips64
#define ADD daddiu
#define STORE sd
#define LOAD ld
#define EXIT_GROUP 5205
#else
#define ADD addiu
#define STORE sw
#define LOAD lw
#define EXIT_GROUP 4246
#endif
function __start
  bal faulty
  nop
  li $a0, 0
  li $v0, EXIT_GROUP
  syscall
end __start
function leaf
  jr $ra
  nop
end leaf
function faulty
  ADD $sp, $sp, -48
  .cfi_def_cfa_offset 48 + ERROR
  wrong; STORE $ra, 40($sp)
  .cfi_offset $ra, -8
  // A call's delay slot counts as part of the call.
  wrong; bal leaf
  nop
  wrong; LOAD $ra, 40($sp)
  .cfi_restore $ra
  wrong; jr $ra
  wrong; ADD $sp, $sp, 48
end faulty
#endif
