// An x86-64 program of hand-written frames. A faulty function is named after the finding it earns.
//
//   cc examples/faults/frames.S -o frames && jitrig check --function missing_rows -- ./frames

#include "function.inc"

// There is no .cfi_startproc, so the assembler writes no FDE.
        .type   missing_rows, @function
missing_rows:
        push    %rbx
        call    leaf
        pop     %rbx
        ret
        .size   missing_rows, . - missing_rows

// The CFA is read from memory, but the expression names the wrong register for the address.
begin unusable_rule
        push    %rsp
        .cfi_def_cfa_offset 16
        xor     %eax, %eax
        .cfi_escape 0x0f, 5, 0x70, 0, 0x06, 0x23, 8     // *(rax + 0) + 8; rsp is 0x77
        pop     %rax
        .cfi_def_cfa %rsp, 8
        ret
end unusable_rule

// The return address waits out a call in r11, which the callee is free to overwrite.
begin scratch_across_call
        pop     %r11
        .cfi_def_cfa_offset 0
        .cfi_register %rip, %r11
        call    leaf
        push    %r11
        .cfi_def_cfa_offset 8
        .cfi_offset %rip, -8
        ret
end scratch_across_call

// rbx is overwritten without being saved.
begin register_not_preserved
        inc     %rbx
        ret
end register_not_preserved

// A fiber starts here, so there is no caller. `.cfi_undefined %rip` would say so.
begin endless_stack
        call    leave_fiber
        ud2
end endless_stack

// The rows are right, but not every unwinder knows DW_CFA_val_offset.
begin reader_dialect
        push    %rbx
        .cfi_def_cfa_offset 16
        .cfi_val_offset %rsp, 0
        call    leaf
        pop     %rbx
        .cfi_def_cfa_offset 8
        ret
end reader_dialect

// The rows are right, but the return address is further up the stack than perf copies.
begin reader_limit
        sub     $16384 + 8, %rsp
        .cfi_adjust_cfa_offset 16384 + 8
        call    leaf
        add     $16384 + 8, %rsp
        .cfi_def_cfa_offset 8
        ret
end reader_limit

// `chained` and `chained_caller` keep the frame chain. main above them and data_in_rbp below do not.
        .macro  chained_function name, callee
begin \name
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        call    \callee
        pop     %rbp
        .cfi_def_cfa_offset 8
        .cfi_restore %rbp
        ret
end \name
        .endm

chained_function chained_caller, chained
chained_function chained, data_in_rbp

begin data_in_rbp
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     $42, %ebp
        pop     %rbp
        .cfi_def_cfa_offset 8
        .cfi_restore %rbp
        ret
end data_in_rbp

// The rest has no fault in its rows.

begin leaf
        ret
end leaf

begin run_fiber
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        lea     fiber_stack_top(%rip), %rsp
        jmp     endless_stack
end run_fiber

// It returns to the caller of run_fiber.
begin leave_fiber
        .cfi_undefined %rip
        mov     %rbp, %rsp
        pop     %rbp
        ret
end leave_fiber

begin main
        push    %rbx
        .cfi_def_cfa_offset 16
        .cfi_offset %rbx, -16
        call    missing_rows
        call    unusable_rule
        call    scratch_across_call
        call    register_not_preserved
        call    run_fiber
        call    reader_dialect
        call    reader_limit
        call    chained_caller
        xor     %eax, %eax
        pop     %rbx
        .cfi_def_cfa_offset 8
        .cfi_restore %rbx
        ret
end main

        .data
        .balign 16
        .skip   4096
fiber_stack_top:
        .quad   0x1234                  // Whatever lies above the stack

// Stack descriptors, of which only the header was written. docs/descriptors.md has the format.
        .section .stack_descriptors, "a"
        .long   0x4a534431, 0, 0        // The magic number, flags, and reserved bytes
        .long   1, 96                   // One bucket, with 96 bytes of descriptors
