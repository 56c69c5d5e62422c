// A function for harness/check/programs/freestanding.S, which explains the macros.
#if defined(__x86_64__) || defined(__i386__)
#ifdef __x86_64__
#define SP %rsp
#else
#define SP %esp
#endif
function _start
  call faulty
#ifdef __x86_64__
  mov $231, %eax
  xor %edi, %edi
  syscall
#else
  mov $252, %eax
  xor %ebx, %ebx
  int $0x80
#endif
end _start
function leaf
  ret
end leaf
function faulty
  sub $40, SP
  .cfi_def_cfa_offset 40 + __SIZEOF_POINTER__ + ERROR
  wrong; call leaf
  wrong; add $40, SP
  .cfi_def_cfa_offset __SIZEOF_POINTER__
  ret
end faulty
#endif
