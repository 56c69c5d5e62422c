// A function for harness/check/programs/freestanding.S, which explains the macros.
#ifdef __powerpc__
#ifdef __powerpc64__
#define STORE std
#define STORE_AND_UPDATE stdu
#define LOAD ld
#define LINK_SLOT 16
#else
#define STORE stw
#define STORE_AND_UPDATE stwu
#define LOAD lwz
#define LINK_SLOT 4
#endif
function _start
  STORE_AND_UPDATE 1, -64(1)
  bl faulty
  li 3, 0
  li 0, 234
  sc
end _start
function leaf
  blr
end leaf
function faulty
  mflr 0
  STORE 0, LINK_SLOT(1)
  .cfi_offset lr, LINK_SLOT
  STORE_AND_UPDATE 1, -64(1)
  .cfi_def_cfa_offset 64 + ERROR
  wrong; bl leaf
  wrong; addi 1, 1, 64
  .cfi_def_cfa_offset 0
  LOAD 0, LINK_SLOT(1)
  mtlr 0
  blr
end faulty
#endif
