// A function for harness/check/programs/freestanding.S, which explains the macros.
#ifdef __s390x__
function _start
  aghi %r15, -160
  brasl %r14, faulty
  lghi %r2, 0
  svc 248
end _start
function leaf
  br %r14
end leaf
function faulty
  stg %r14, 112(%r15)
  .cfi_offset %r14, -48
  aghi %r15, -160
  .cfi_def_cfa_offset 320 + ERROR
  .cfi_escape 0x14, 15, 20 /* val_offset r15, -160 */
  wrong; brasl %r14, leaf
  wrong; aghi %r15, 160
  .cfi_def_cfa_offset 160
  lg %r14, 112(%r15)
  br %r14
end faulty
#endif
