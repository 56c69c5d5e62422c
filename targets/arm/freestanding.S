// A function for harness/check/programs/freestanding.S, which explains the macros.
#ifdef __arm__
  .syntax unified
function _start
  bl faulty
  movs r0, #0
  movs r7, #248
  svc #0
end _start
function leaf
  bx lr
end leaf
function faulty
  push {r4, lr}
  .cfi_def_cfa_offset 8
  .cfi_offset r4, -8
  .cfi_offset lr, -4
  sub sp, #40
  .cfi_def_cfa_offset 48 + ERROR
  wrong; bl leaf
  wrong; add sp, #40
  .cfi_def_cfa_offset 8
  pop {r4, pc}
end faulty
#endif
