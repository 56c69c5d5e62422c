// A 32-bit ARM program with faults in its tables. It needs no C library.
//
//   clang-19 --target=arm-linux-gnueabihf -fuse-ld=lld -nostdlib -static examples/faults/arm.S -o arm
//   jitrig check --function backtrace_stopped -- ./arm
//   jitrig dump --lint arm

        .syntax unified
        .thumb

// It takes a backtrace, but its entry in .ARM.exidx says "cannot unwind".
        .type   backtrace_stopped, %function
backtrace_stopped:
        .fnstart
        .cantunwind
        push    {r4, lr}
        bl      _Unwind_Backtrace
        pop     {r4, pc}
        .fnend
        .size   backtrace_stopped, . - backtrace_stopped

#ifdef MALFORMED_EXIDX
// 0xb1 pops the registers of a mask, and the ABI keeps the empty mask spare.
        .type   malformed_exidx, %function
malformed_exidx:
        .fnstart
        .unwind_raw 0, 0xb1, 0x00
        bx      lr
        .fnend
        .size   malformed_exidx, . - malformed_exidx
#endif

#ifdef MODE_BIT_IN_FDE
        .type   mode_bit_in_fde, %function
mode_bit_in_fde:
        nop
        bx      lr
        .size   mode_bit_in_fde, . - mode_bit_in_fde

        .section .debug_frame
        .long   12, -1                  // A CIE: its length and its mark
        .byte   1, 0, 2, 0x7c, 14       // Version, no augmentation, the two factors, and lr
        .byte   0x0c, 13, 0             // The CFA is sp + 0
        .long   12, 0                   // An FDE: its length and its CIE
        .long   mode_bit_in_fde, 4      // The address of a Thumb function's symbol has the mode bit
        .text
#endif

// Stand-ins for libgcc's unwinder, so that no cross toolchain is needed.
        .globl  _Unwind_Backtrace, __aeabi_unwind_cpp_pr0
        .type   _Unwind_Backtrace, %function
_Unwind_Backtrace:
__aeabi_unwind_cpp_pr0:
        .fnstart
        bx      lr
        .fnend
        .size   _Unwind_Backtrace, . - _Unwind_Backtrace

        .globl  _start
        .type   _start, %function
_start: .fnstart
        .cantunwind
        bl      backtrace_stopped
        movs    r0, #0
        movs    r7, #1                  // exit
        svc     #0
        .fnend
        .size   _start, . - _start
