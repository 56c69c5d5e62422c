#include "harness/object/object_file.hpp"
#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

namespace jitrig {

// https://github.com/libunwind/libunwind/commit/844f1b84ccc4c6967c95165e9c62d9a6c94d791d
TEST_CASE("a function descriptor leads to the code wherever its library is loaded") {
  const auto bytes = testing::output_of({"powerpc64-linux-gnu-gcc", "-shared", "-nostdlib"}, "f.s",
                                        ".section .opd, \"aw\"\n"
                                        ".globl f; .type f, @function\n"
                                        "f: .quad .Lcode, .TOC.@tocbase, 0\n"
                                        ".text\n"
                                        "nop\n"
                                        ".Lcode: .cfi_startproc; nop; blr; .cfi_endproc\n"
                                        ".size f, 8\n");
  if (!bytes) {
    SKIP_TEST("needs gcc-powerpc64-linux-gnu");
  }
  const Address bias = GENERATE(Address{0}, Address{0x7fff12340000});
  const ObjectFile object(*bytes, bias);
  const Address code = object.find_section(".text")->declared_address + 4 + bias;
  CHECK(object.find_symbol("f").value().address == code);
  const FunctionSymbol* function = object.function_at(code + 4);
  REQUIRE(function != nullptr);
  CHECK(function->name == "f");
  CHECK(function->range == object.fde_ranges().at(0));
}

} // namespace jitrig
