// An AArch64 program that signs its return addresses. It needs no C library.
//
//   clang-19 --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -static examples/faults/aarch64.S -o signs
//   jitrig check --function wrong_signature -- ./signs

#include "function.inc"
        .arch   armv8.3-a

// .cfi_negate_ra_state is missing, after the signing and after the authentication.
begin wrong_signed_state
        paciasp
        nop
        autiasp
        ret
end wrong_signed_state

// It signs with key B. With no .cfi_b_key_frame, the table says key A.
begin wrong_signature
        pacibsp
        .cfi_negate_ra_state
        str     x30, [sp, #-16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x30, -16
        bl      leaf
        ldr     x30, [sp], #16
        .cfi_def_cfa_offset 0
        .cfi_restore x30
        autibsp
        .cfi_negate_ra_state
        ret
end wrong_signature

begin leaf
        ret
end leaf

begin _start
        .cfi_undefined x30
        bl      wrong_signed_state
        bl      wrong_signature
        mov     x0, #0
        mov     x8, #93                 // exit
        svc     #0
end _start
