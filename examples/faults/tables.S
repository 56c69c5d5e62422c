// An x86-64 object with two functions and their unwind tables. -DCODE puts in that code's mistake.
//
//   cc -c -DOVERLAPPING_FDES examples/faults/tables.S && jitrig dump --lint tables.o

        .text
        .type   f, @function
f:      push    %r12                    // Two bytes
        pop     %r12                    // Two bytes
        ret
        .size   f, . - f

        .type   g, @function
g:      xor     %eax, %eax
        ret
        .size   g, . - g

#define ADVANCE(bytes) .byte 0x40 + bytes
#define CFA_OFFSET(bytes) .byte 0x0e, bytes

        .macro  fde address, size, lsda=0
        .long   9f - . - 4              // Its length
        .long   . - cie
        .long   \address - ., \size
        .byte   4                       // The size of the next field
        .ifc    \lsda, 0
        .long   0
        .else
        .long   \lsda - .
        .endif
        .endm

        .macro  end_entry
        .balign 4, 0
9:
        .endm

        .section .eh_frame, "a", @unwind
cie:    .long   9f - . - 4, 0           // Its length and its mark
        .byte   1                       // Version
        .asciz  "zLR"
        .byte   1, 0x78, 16             // The two factors, and rip
        .byte   2, 0x1b, 0x1b           // LSDAs and code have 4-byte relative addresses
        .byte   0x0c, 7, 8              // The CFA is rsp + 8
        .byte   0x90, 1                 // rip is at CFA - 8
        end_entry

fde_f:
#if defined OVERLAPPING_FDES
        fde     f, 8                    // f has 5 bytes, so this takes in g
#elif defined FDE_MISSES_SYMBOL
        fde     f, 4                    // The size was taken before the `ret` was emitted
#elif defined MALFORMED_LSDA
        fde     f, 5, call_sites
#else
        fde     f, 5
#endif
#ifdef ROW_INSIDE_INSTRUCTION
        ADVANCE(2); CFA_OFFSET(16)
        ADVANCE(1); CFA_OFFSET(8)       // Most pops have one byte, but not that of r12
#else
        ADVANCE(2); CFA_OFFSET(16)
        ADVANCE(2); CFA_OFFSET(8)
#endif
        end_entry

fde_g:
#ifdef FDE_OUTSIDE_CODE
        fde     g, 8                    // The end's offset in .text, where a size is due
#else
        fde     g, 3
#endif
#ifdef MALFORMED_CFI
        .byte   0x0b                    // DW_CFA_restore_state, with no state remembered
#endif
#ifdef ROW_OUTSIDE_FDE
        ADVANCE(7); CFA_OFFSET(16)      // Counted from the start of .text, and not of g
#endif
        end_entry

#ifdef MALFORMED_LSDA
        .section .gcc_except_table, "a"
call_sites:
        .byte   0xff, 0xff, 1, 4        // No base, no types, and 4 bytes of ULEB128 entries
        .uleb128 2, 2, 0x40, 0          // For f+2..f+4 the landing pad is f+0x40, far past f's end
#endif

#ifdef MALFORMED_SFRAME
        .section .sframe, "a"
        .short  0xdee2                  // The magic number
        .byte   2, 0, 3, 0, -8, 0       // Version, flags, x86-64, fixed offsets, no more header
        .long   40, 0, 0, 0, 0          // It counts 40 functions, and none follows
#endif

#ifdef WRONG_EH_FRAME_HDR
        .section .eh_frame_hdr, "a"
header: .byte   1, 0x1b, 0x03, 0x3b     // Version, and the encodings of the three parts
        .long   cie - .
        .long   2
        .long   g - header, fde_g - header      // g has the higher address, so it must come last
        .long   f - header, fde_f - header
#endif

#ifdef BAD_RELOCATION
        .section .eh_frame
        .reloc  ., R_X86_64_64, f       // Eight bytes, where the section has four left
        .long   0
#endif

#ifdef UNKNOWN_RELOCATION
        .section .eh_frame
        .reloc  ., R_X86_64_GOTPCREL, f // A type that is for code, and needs a linker
        .long   0
#endif
