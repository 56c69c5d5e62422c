// An x86-64 program with hand-written DWARF. -DCODE puts in that code's mistake.
//
//   cc -c -DWRONG_FORM examples/faults/dwarf.S && jitrig dump --lint dwarf.o

#include "function.inc"

begin main
        sub     $8, %rsp                // +0, line 1
        .cfi_def_cfa_offset 16
        call    helper                  // +4, line 2
        add     $8, %rsp                // +9, line 3
        .cfi_def_cfa_offset 8
        ret                             // +13
end main

begin helper
        xor     %edi, %edi              // +14, line 4
        xor     %eax, %eax              // +16, line 5
        ret                             // +18
end helper

        .section .debug_abbrev
abbreviations:
        .byte   1, 0x11, 1              // DW_TAG_compile_unit, with children
        .byte   0x03, 0x08              //   DW_AT_name, a string
        .byte   0x11, 0x01, 0x12, 0x06  //   DW_AT_low_pc, an address; DW_AT_high_pc, a length
#ifndef ORPHAN_LINE_TABLE               // Without it, nothing leads to the lines
        .byte   0x10, 0x17              //   DW_AT_stmt_list
#endif
        .byte   0, 0
        .byte   2, 0x2e, 1              // DW_TAG_subprogram, with children
        .byte   0x03, 0x08, 0x11, 0x01, 0x12, 0x06, 0, 0
        .byte   3, 0x05, 0              // DW_TAG_formal_parameter
        .byte   0x03, 0x08, 0x49, 0x13  //   DW_AT_name; DW_AT_type
        .byte   0x02, 0x18, 0, 0        //   DW_AT_location, an expression
        .byte   4, 0x0b, 0              // DW_TAG_lexical_block
        .byte   0x11, 0x01, 0x12, 0x06, 0, 0
        .byte   5, 0x24, 0              // DW_TAG_base_type
        .byte   0x03, 0x08              //   DW_AT_name
        .byte   0x0b, 0x0b, 0x3e, 0x0b  //   DW_AT_byte_size; DW_AT_encoding
        .byte   0, 0, 0

        .section .debug_info
unit:
#ifdef MALFORMED_DEBUG_INFO
        .long   unit_end - unit         // The length must not count its own four bytes
#else
        .long   unit_end - unit - 4
#endif
#ifdef WRONG_FORM
        .short  3                       // DW_AT_high_pc may be a length only from version 4
#else
        .short  4
#endif
        .long   abbreviations
        .byte   8                       // The size of an address

        .byte   1; .asciz "main.src"; .quad main; .long 19
#ifndef ORPHAN_LINE_TABLE
        .long   lines
#endif
int:    .byte   5; .asciz "int"; .byte 4, 5
        .byte   2; .asciz "main"; .quad main; .long 14
#if defined UNUSABLE_LOCATION
        .byte   3; .asciz "argc"; .long int - unit
        .byte   2, 0x91, 0x68           // DW_OP_fbreg -24, but main has no DW_AT_frame_base
#elif defined WRONG_LOCATION
        .byte   3; .asciz "argc"; .long int - unit
        .byte   1, 0x55                 // In rdi for the whole of main, but helper overwrites rdi
#elif defined MISPLACED_DEBUG_ENTRY
        .byte   4; .quad main + 9; .long 10     // A block that ends five bytes after main does
#endif
        .byte   0, 0                    // The ends of main's children, and of the unit's
unit_end:

// A special opcode: the next line starts this many bytes further on.
#define NEXT_LINE(bytes) .byte 13 + 1 + 2 * bytes

        .section .debug_line
lines:  .long   lines_end - lines - 4
        .short  4                       // Version
#ifdef MALFORMED_LINE_TABLE
        .long   files - . - 4           // The header's length leaves out the list of files
#else
        .long   program - . - 4
#endif
        .byte   1, 1, 1, 0, 2, 13       // The last three are line_base, line_range and opcode_base
        .byte   0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1      // How many operands each opcode has
        .byte   0                       // No folders
files:  .asciz  "main.src"; .byte 0, 0, 0, 0
program:
        .byte   0, 9, 2; .quad main     // DW_LNE_set_address
        .byte   1                       // DW_LNS_copy: line 1 starts here
        NEXT_LINE(4)
#if defined LINE_INSIDE_INSTRUCTION
        NEXT_LINE(2); NEXT_LINE(8); NEXT_LINE(2)        // The call has five bytes, not two
#elif defined LINE_IN_OTHER_FUNCTION
        NEXT_LINE(5); NEXT_LINE(4); NEXT_LINE(3)        // helper's first line starts at main's `ret`
#else
        NEXT_LINE(5); NEXT_LINE(5); NEXT_LINE(2)
#endif
        .byte   2, 3                    // DW_LNS_advance_pc
        .byte   0, 1, 1                 // DW_LNE_end_sequence
lines_end:
