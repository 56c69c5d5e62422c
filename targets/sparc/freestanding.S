// A function for harness/check/programs/freestanding.S, which explains the macros.
#ifdef __sparc__
function _start
  call faulty
  nop
  mov 0, %o0
  mov 188, %g1
  ta 0x6d
end _start
function leaf
  retl
  nop
end leaf
function faulty
  save %sp, -176, %sp
  .cfi_window_save
  .cfi_register 15, 31
  .cfi_def_cfa 30, 2047 + ERROR
  // A call's delay slot counts as part of the call.
  wrong; call leaf
  nop
  wrong; ret
  wrong; restore
end faulty
#endif
