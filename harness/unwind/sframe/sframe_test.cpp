// The expected rows are those that `readelf --sframe` of binutils 2.46 prints for these bytes.

#include "harness/unwind/notation.hpp"
#include "harness/unwind/row_expressions.hpp"
#include "harness/unwind/sframe/sframe_table.hpp"
#include "testing/catch.hpp"
#include "testing/handmade_elf.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

SframeTable sframe_of(const char* target, const Bytes& bytes) {
  testing::HandmadeElf elf(target, 0x1000, 0x100);
  return read_sframe_table(ObjectFile(elf.add({".sframe", bytes}).build()));
}

std::string sframe_rows(const char* target, const SframeFunction& function) {
  std::string text;
  for (const Row& row : function.rows) {
    text += fmt::format("{:x}: {}\n", row.range.begin - function.range.begin,
                        notation(*find_abi(target), row));
  }
  return text;
}

/// From GNU as 2.46, for a function that realigns its stack and for a plain one.
Bytes sframe_version_3() {
  return testing::hex("e2de0304 0300f800 02000000 09000000 37000000 00000000 20000000"
                      "0000000000000000 4a000000 00000000  0000000000000000 0f000000 29000000"
                      "0600000100 00043908 05045100 110a5100003300 130a33f8003300"
                      "440a5100003300 490a3908003300  0300000000 000308 040310 0a0308");
}

} // namespace

TEST_CASE("SFrame version 3 has plain and flexible rows") {
  const SframeTable table = sframe_of("x86_64", sframe_version_3());
  REQUIRE(table.functions.size() == 2);
  CHECK(sframe_rows("x86_64", table.functions[0]) == "0: rsp+8 ra=c-8\n"
                                                     "5: r10+0 ra=c-8\n"
                                                     "11: r10+0 rbp=exp ra=c-8\n"
                                                     "13: exp rbp=exp ra=c-8\n"
                                                     "44: r10+0 rbp=exp ra=c-8\n"
                                                     "49: rsp+8 rbp=exp ra=c-8\n");
  const Abi& abi = *find_abi("x86_64");
  const Row& realigned = table.functions[0].rows.at(3);
  CHECK(realigned.cfa.expression == word_at_register_plus(abi, abi.frame_pointer, -8, 0));
  CHECK(realigned.rules.at(0).expression == register_plus(abi, abi.frame_pointer, 0));
  CHECK(sframe_rows("x86_64", table.functions[1]) ==
        "0: rsp+8 ra=c-8\n4: rsp+16 ra=c-8\na: rsp+8 ra=c-8\n");
}

TEST_CASE("SFrame on s390x scales the CFA, and may keep a value in a register") {
  const SframeTable table = sframe_of(
      "s390x", testing::hex("dee20201 04000000 00000001 00000004 00000012 00000000 00000014"
                            "00000000 00000040 00000000 00000004 00000000"
                            "000300 060700d0b8 0c07140021 12061423b8"));
  REQUIRE(table.functions.size() == 1);
  CHECK(sframe_rows("s390x", table.functions[0]) == "0: r15+160 r15=v-160\n"
                                                    "6: r15+160 r11=c-72 ra=c-48 r15=v-160\n"
                                                    "c: r15+320 r11=f0 r15=v-160\n"
                                                    "12: r11+320 r11=c-72 ra=f2 r15=v-160\n");
}

TEST_CASE("SFrame that is cut short anywhere is malformed") {
  for (Bytes bytes = sframe_version_3(); bytes.size() > 1;) {
    bytes.pop_back();
    CHECK_FALSE(sframe_of("x86_64", bytes).problem.empty());
  }
}

} // namespace jitrig
