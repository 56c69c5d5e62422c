// A function for harness/check/programs/freestanding.S, which explains the macros.
#ifdef __riscv
  .option norelax
#if __riscv_xlen == 64
#define STORE sd
#define LOAD ld
#else
#define STORE sw
#define LOAD lw
#endif
function _start
  jal faulty
  li a0, 0
  li a7, 94
  ecall
end _start
function leaf
  ret
end leaf
function faulty
  addi sp, sp, -48
  .cfi_def_cfa_offset 48 + ERROR
  wrong; STORE ra, 40(sp)
  .cfi_offset ra, -8
  wrong; jal leaf
  wrong; LOAD ra, 40(sp)
  .cfi_restore ra
  wrong; addi sp, sp, 48
  .cfi_def_cfa_offset 0
  ret
end faulty
#endif
