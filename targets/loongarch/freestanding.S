// A function for harness/check/programs/freestanding.S, which explains the macros.
#ifdef __loongarch__
function _start
  bl faulty
  li.w $a0, 0
  li.w $a7, 94
  syscall 0
end _start
function leaf
  ret
end leaf
function faulty
  addi.d $sp, $sp, -48
  .cfi_def_cfa_offset 48 + ERROR
  wrong; st.d $ra, $sp, 40
  .cfi_offset 1, -8
  wrong; bl leaf
  wrong; ld.d $ra, $sp, 40
  .cfi_restore 1
  wrong; addi.d $sp, $sp, 48
  .cfi_def_cfa_offset 0
  ret
end faulty
#endif
