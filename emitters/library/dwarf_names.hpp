#pragma once

// The constants that we write, under names that <dwarf.h> leaves alone.

#include <cstdint>

namespace jitrig::emit::dw {

constexpr std::uint8_t tag_formal_parameter = 0x05, tag_lexical_block = 0x0b, tag_member = 0x0d,
                       tag_pointer_type = 0x0f, tag_compile_unit = 0x11, tag_structure_type = 0x13,
                       tag_inlined_subroutine = 0x1d, tag_base_type = 0x24, tag_subprogram = 0x2e,
                       tag_variable = 0x34;
constexpr std::uint8_t at_location = 0x02, at_name = 0x03, at_byte_size = 0x0b, at_stmt_list = 0x10,
                       at_low_pc = 0x11, at_high_pc = 0x12, at_language = 0x13, at_comp_dir = 0x1b,
                       at_const_value = 0x1c, at_inline = 0x20, at_producer = 0x25,
                       at_abstract_origin = 0x31, at_data_member_location = 0x38,
                       at_encoding = 0x3e, at_external = 0x3f, at_frame_base = 0x40, at_type = 0x49,
                       at_ranges = 0x55, at_call_file = 0x58, at_call_line = 0x59;
constexpr std::uint8_t form_addr = 0x01, form_data2 = 0x05, form_data4 = 0x06, form_string = 0x08,
                       form_block1 = 0x0a, form_data1 = 0x0b, form_flag = 0x0c, form_udata = 0x0f,
                       form_ref4 = 0x13, form_sec_offset = 0x17, form_exprloc = 0x18;
constexpr std::uint8_t ate_float = 4, ate_signed = 5, ate_unsigned = 7;
constexpr std::uint8_t op_plus_uconst = 0x23, op_reg0 = 0x50, op_breg0 = 0x70, op_regx = 0x90,
                       op_fbreg = 0x91, op_bregx = 0x92, op_call_frame_cfa = 0x9c,
                       op_implicit_value = 0x9e;
/// Registers below this have opcodes of their own.
constexpr std::uint8_t short_registers = 32;
constexpr std::uint16_t lang_c = 0x0002, lang_assembler = 0x8001;
constexpr std::uint8_t ut_compile = 1, inl_inlined = 1;
/// The same in range lists and in location lists.
constexpr std::uint8_t list_end = 0, list_offset_pair = 4;
constexpr std::uint8_t lnct_path = 1, lnct_directory_index = 2;
constexpr std::uint8_t lns_advance_pc = 2, lns_advance_line = 3, lns_set_file = 4,
                       lns_set_prologue_end = 10;
constexpr std::uint8_t lne_end_sequence = 1, lne_set_address = 2;

} // namespace jitrig::emit::dw
