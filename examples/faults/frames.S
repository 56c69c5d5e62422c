// An x86-64 program of hand-written frames. Each function is named after the finding that it earns.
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
        call    leaf
        mov     %rbp, %rsp
        jmp     fiber_done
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

// This function keeps the frame chain. Neither main, which calls it, nor its callee does.
begin chained
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        call    data_in_rbp
        pop     %rbp
        .cfi_def_cfa_offset 8
        .cfi_restore %rbp
        ret
end chained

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
fiber_done:
        pop     %rbp
        .cfi_def_cfa %rsp, 8
        .cfi_restore %rbp
        ret
end run_fiber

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
        call    chained
        xor     %eax, %eax
        pop     %rbx
        .cfi_def_cfa_offset 8
        .cfi_restore %rbx
        ret
end main

        .bss
        .balign 16
        .skip   65536
fiber_stack_top:
        .skip   16

// Stack descriptors, of which only the header was written. docs/descriptors.md has the format.
        .section .stack_descriptors, "a"
        .long   0x4a534431, 0, 0        // The magic number, flags, and reserved bytes
        .long   1, 96                   // One bucket, with 96 bytes of descriptors
