// For the assembly files here: `begin NAME` and `end NAME` give a function its symbol and its FDE.

        .macro  begin name
        .globl  \name
        .type   \name, %function
\name:  .cfi_startproc
        .endm

        .macro  end name
        .cfi_endproc
        .size   \name, . - \name
        .endm

        .section .note.GNU-stack, "", %progbits
        .text
