// A function for harness/check/programs/freestanding.S, which explains the macros.
#ifdef __aarch64__
function _start
  bl faulty
  mov x0, #0
  mov x8, #94
  svc #0
end _start
function leaf
  ret
end leaf
function faulty
  stp x29, x30, [sp, #-48]!
  .cfi_def_cfa_offset 48 + ERROR
  .cfi_offset x29, -48
  .cfi_offset x30, -40
  wrong; bl leaf
  wrong; ldp x29, x30, [sp], #48
  .cfi_def_cfa_offset 0
  .cfi_restore x29
  .cfi_restore x30
  ret
end faulty
#endif
