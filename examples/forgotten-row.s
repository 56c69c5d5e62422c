# An x86-64 program whose function `outer` lacks two unwind rows. docs/unwinding.md goes through it.
#
#   cc examples/forgotten-row.s -o app && jitrig check --function outer -- ./app

        .type   outer, @function
outer:  .cfi_startproc
        push    %rbx
        .cfi_def_cfa_offset 16
        .cfi_offset %rbx, -16
        sub     $16, %rsp
        # Forgotten: .cfi_def_cfa_offset 32
        call    work
        add     $16, %rsp
        # Forgotten: .cfi_def_cfa_offset 16
        pop     %rbx
        .cfi_def_cfa_offset 8
        .cfi_restore %rbx
        ret
        .cfi_endproc
        .size   outer, . - outer

        .type   work, @function
work:   .cfi_startproc
        xor     %eax, %eax
        ret
        .cfi_endproc
        .size   work, . - work

        .globl  main
        .type   main, @function
main:   .cfi_startproc
        sub     $8, %rsp
        .cfi_def_cfa_offset 16
        call    outer
        add     $8, %rsp
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
        .size   main, . - main

        .section .note.GNU-stack, "", @progbits
