#include "harness/unwind/cfi/row_builder.hpp"

#include "harness/unwind/trace.hpp"
#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

using namespace testing;

ObjectFile with_instructions(const std::string& instructions, const char* target = "x86_64",
                             const std::string& initial = "0c0708 9001") {
  HandmadeElf elf(target, 0x1000, 0x100000);
  add_debug_frame(elf, {{0x1000, 0x100000, instructions}}, initial);
  return ObjectFile(elf.build());
}

/// Each row after its offset, with " | " between them.
std::string all_rows(const ObjectFile& object) {
  std::vector<std::string> rows;
  for (RowBuilder builder(object.cfi().fdes().at(0)); builder.next();) {
    rows.push_back(fmt::format("{:x}: {}", builder.row().range.begin - 0x1000,
                               notation(object.abi(), builder.row())));
  }
  return join(rows, " | ");
}

std::string repeated(const std::string& text, std::size_t count) {
  return join(std::vector(count, text), "");
}

} // namespace

TEST_CASE("each call-frame instruction changes the row as DWARF says") {
  const auto [instructions, expected] = GENERATE(table<std::string, std::string>({
      {"00", "rsp+8 ra=c-8"},                                   // nop
      {"0c06 9001", "rbp+144 ra=c-8"},                          // def_cfa
      {"1206 7e", "rbp+16 ra=c-8"},                             // def_cfa_sf
      {"0d06", "rbp+8 ra=c-8"},                                 // def_cfa_register
      {"0e20", "rsp+32 ra=c-8"},                                // def_cfa_offset
      {"1302", "rsp-16 ra=c-8"},                                // def_cfa_offset_sf
      {"0f02 7708", "exp ra=c-8"},                              // def_cfa_expression
      {"0f02 7708 0e10", "exp ra=c-8"},                         // An offset does not end it,
      {"0f02 7708 0d06", "rbp+8 ra=c-8"},                       // but a register does.
      {"0710", "rsp+8 ra=u"},                                   // undefined
      {"0803", "rsp+8 rbx=s ra=c-8"},                           // same_value
      {"8302", "rsp+8 rbx=c-16 ra=c-8"},                        // offset
      {"0503 8001", "rsp+8 rbx=c-1024 ra=c-8"},                 // offset_extended
      {"1103 7e", "rsp+8 rbx=c+16 ra=c-8"},                     // offset_extended_sf
      {"2f03 02", "rsp+8 rbx=c+16 ra=c-8"},                     // GNU_negative_offset_extended
      {"1403 02", "rsp+8 rbx=v-16 ra=c-8"},                     // val_offset
      {"1503 7e", "rsp+8 rbx=v+16 ra=c-8"},                     // val_offset_sf
      {"0903 0c", "rsp+8 rbx=r12 ra=c-8"},                      // register
      {"1003 02 7700", "rsp+8 rbx=exp ra=c-8"},                 // expression
      {"1603 02 7700", "rsp+8 rbx=vexp ra=c-8"},                // val_expression
      {"8302 9005 c3 d0", "rsp+8 ra=c-8"},                      // restore
      {"8302 9005 0603 0610", "rsp+8 ra=c-8"},                  // restore_extended
      {"0e10 0a 8302 0a 0e20 c3 0b", "rsp+16 rbx=c-16 ra=c-8"}, // remember_state, restore_state
      {"0e10 0a 8302 0a 0e20 0b 0b", "rsp+16 ra=c-8"},
  }));
  CAPTURE(instructions);
  CHECK(all_rows(with_instructions(instructions)) == "0: " + expected);
}

TEST_CASE("each way to advance starts a row and empty rows are passed over") {
  const ObjectFile object = with_instructions("41 0e10  0202 0e18  030001 0e20  0400000100 0e28"
                                              "1d1000000000000000 0e30  010020010000000000 0e38"
                                              "40 0e40  0400001000 0e48",
                                              "x86_64", "0c0708");
  CHECK(all_rows(object) == "0: rsp+8 | 1: rsp+16 | 3: rsp+24 | 103: rsp+32 | 10103: rsp+40 | "
                            "10113: rsp+48 | 11000: rsp+64");
}

TEST_CASE("the size of arguments is kept with the row") {
  const ObjectFile object = with_instructions("2e10");
  RowBuilder builder(object.cfi().fdes().at(0));
  REQUIRE(builder.next());
  CHECK(builder.row().args_size == 16);
}

TEST_CASE("the opcode of window_save means what the target makes of it") {
  CHECK(all_rows(with_instructions("44 2d 0a 44 2d 44 0b 44 1622 01 30", "aarch64", "0c1f00")) ==
        "0: sp+0 | 4: sp+0 signed | 8: sp+0 | c: sp+0 signed | 10: sp+0 ra_sign_state=vexp");
  CHECK_THAT(all_rows(with_instructions("2d", "sparc64", "0c0eff0f")),
             contains("l0=c+0 l1=c+8") && contains("i7=c+120"));
  CHECK_THAT(row_at(with_instructions("2d"), 0x1000), contains("0x2d means nothing on x86_64"));
}

TEST_CASE("instructions that cannot be run are refused with their place") {
  std::string many_rules;
  for (unsigned reg = 0; reg <= max_rules_per_row; ++reg) {
    many_rules += fmt::format("08 {:02x}{:02x}", 0x80 + reg % 128, reg / 128);
  }
  const auto [instructions, cause] = GENERATE_COPY(table<std::string, std::string>({
      {"0b", "no remembered state"},
      {repeated("0a", max_remembered_states + 1), "limit of 256 remembered states"},
      {many_rules, "limit of 256 rules"},
      {"0f 8108" + repeated("96", 1025), "limit of 1024 bytes"},
      {"0f ffffffffffffffff7f", "ends in the middle"},
      {"01 0000000000000000", "moves back"},
      {"1d ffffffffffffffff", "overflows"},
      {"0c", "ends in the middle"},
      {"3f", "means nothing"},
  }));
  CHECK_THAT(row_at(with_instructions(instructions), 0x1000),
             contains(cause) && contains("at .debug_frame+0x"));
}

TEST_CASE("a row without a CFA is malformed and the rows before a bad instruction are not") {
  CHECK_THAT(row_at(with_instructions("0e10", "x86_64", ""), 0x1000), contains("defines no CFA"));
  CHECK(row_at(with_instructions("41 3f"), 0x1000) == "rsp+8 ra=c-8");
}

TEST_CASE("each trace letter shows its own part of a look-up") {
  const ObjectFile object = with_instructions("41 0e10 41 0e18");
  const auto traced = [&](std::string_view letters) {
    std::string text;
    set_trace_sink([&](std::string_view line) { text += line; });
    set_tracing(letters);
    row_at(object, 0x1001);
    set_tracing("");
    set_trace_sink({});
    return text;
  };
  CHECK(traced("").empty());
  CHECK(traced("t") ==
        "[t] 0x1001 among 1 FDE: the one at .debug_frame+0x12 holds 0x1000..0x101000\n");
  CHECK(traced("b") == "[b] 0x1000..0x1001 rsp+8 ra=c-8\n"
                       "[b] 0x1001..0x1002 rsp+16 ra=c-8  <- holds 0x1001\n");
  CHECK_THAT(traced("i"), contains("410e10410e18") && contains("DW_CFA_def_cfa_offset: 24"));
  CHECK_THROWS_WITH(set_tracing("tx"), contains("unknown trace letter 'x'"));
  CHECK_FALSE(set_tracing("?"));
}

} // namespace jitrig
