#include "harness/unwind/expression.hpp"

#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

namespace jitrig {
namespace {

/// The stack pointer is 0x7000, which holds the bytes 01 to 08, and the pc is 0x102b.
std::variant<std::uint64_t, UnwindStop> run_expression(const std::string& code,
                                                       const char* target = "x86_64",
                                                       std::optional<std::uint64_t> pushed = {}) {
  const Abi& abi = *find_abi(target);
  RegisterSet registers;
  registers.set(abi.slot_of(abi.stack_pointer), 0x7000);
  BytesAtAddress memory(0x7000, testing::hex("0102030405060708"));
  return evaluate_expression(abi, testing::hex(code), registers, 0x102b, memory, pushed);
}

std::int64_t expression_value(const std::string& code, const char* target = "x86_64") {
  return static_cast<std::int64_t>(std::get<std::uint64_t>(run_expression(code, target)));
}

} // namespace

TEST_CASE("each operation of an expression gives what DWARF says") {
  const auto [code, expected] = GENERATE(table<std::string, std::int64_t>({
      {"4f", 31},                   // lit31
      {"03 0001000000000000", 256}, // addr
      {"08 ff", 255},
      {"09 ff", -1}, // const1u, const1s
      {"0a feff", 65534},
      {"0b feff", -2}, // const2u, const2s
      {"0c fdffffff", 4294967293},
      {"0d fdffffff", -3}, // const4u, const4s
      {"0e 0000000001000000", 4294967296},
      {"0f fcffffffffffffff", -4}, // const8u, const8s
      {"10 b964", 12857},
      {"11 ff7e", -129}, // constu, consts
      {"77 78", 0x6ff8},
      {"92 07 08", 0x7008}, // breg7, bregx
      {"57", 0x7000},
      {"90 07", 0x7000}, // reg7, regx
      {"7700 06", 0x0807060504030201},
      {"7701 9402", 0x0302}, // deref, deref_size
      {"33 12 22", 6},
      {"31 32 13", 1}, // dup, drop
      {"31 32 14", 1},
      {"31 32 33 1502", 1},
      {"31 32 16", 1}, // over, pick, swap
      {"31 32 33 17", 2},
      {"31 32 33 17 13", 1},
      {"31 32 33 17 13 13", 3}, // rot
      {"09fb 19", 5},
      {"35 1f", -5},
      {"30 20", -1}, // abs, neg, not
      {"3c 3a 1a", 8},
      {"3c 3a 21", 14},
      {"3c 3a 27", 6}, // and, or, xor
      {"37 32 1c", 5},
      {"37 32 1e", 14},
      {"37 2303", 10}, // minus, mul, plus_uconst
      {"09f9 32 1b", -3},
      {"37 34 1d", 3},                            // div, mod
      {"0e 0000000000000080 09ff 1b", INT64_MIN}, // The one division that overflows
      {"31 34 24", 16},
      {"09f0 083c 25", 15},
      {"09f0 32 26", -4}, // shl, shr, shra
      {"31 0840 24", 0},
      {"09f0 0840 26", -1}, // Shifts by the whole width
      {"31 31 29", 1},
      {"31 31 2e", 0}, // eq, ne
      {"09ff 31 2d", 1},
      {"31 31 2d", 0},
      {"31 31 2c", 1}, // lt, le
      {"09ff 31 2b", 0},
      {"31 31 2b", 0},
      {"31 31 2a", 1},        // gt, ge
      {"31 2f0100 32 96", 1}, // skip, nop
      {"35 31 280100 32", 5},
      {"35 30 280100 32", 2},                     // bra
      {"33 31 1c 12 28faff", 0},                  // A loop that counts down
      {"7708 8000 3f 1a 3b 2a 33 24 22", 0x7010}, // The CFA of a PLT entry, after its push
  }));
  CAPTURE(code);
  CHECK(expression_value(code) == expected);
}

TEST_CASE("an expression has the target's width and byte order") {
  CHECK(expression_value("30 31 1c", "i386") == 0xffffffff);
  CHECK(expression_value("0c 00000080 30 2d", "i386") == 1);
  CHECK(expression_value("8d00 06", "mips") == 0x01020304);
  CHECK(expression_value("0a 0102", "mips") == 0x0102);
  CHECK(std::get<std::uint64_t>(run_expression("2308", "x86_64", 0x100)) == 0x108);
}

TEST_CASE("an expression that cannot be evaluated says why") {
  using enum UnwindStop::Reason;
  const auto [code, reason, cause] = GENERATE(table<std::string, UnwindStop::Reason, std::string>({
      {"2f fdff", malformed, "limit of 10000 steps"},
      {"30 2f fcff", malformed, "limit of 256 entries"},
      {"", malformed, "more entries"},
      {"30 1501", malformed, "more entries"},
      {"2f 0100", malformed, "a branch leaves it"},
      {"2f fcff", malformed, "a branch leaves it"},
      {"31 30 1b", malformed, "divides by zero"},
      {"31 30 1d", malformed, "divides by zero"},
      {"7700 9409", malformed, "reads 9 bytes"},
      {"9c", malformed, "0x9c has no meaning"},
      {"0c 00", malformed, "ends in the middle"},
      {"7300", unknown_register, "rbx"},
      {"7701 06", unreadable_memory, "0x7001"},
  }));
  CAPTURE(code);
  const UnwindStop stop = std::get<UnwindStop>(run_expression(code));
  CHECK(stop.reason == reason);
  CHECK_THAT(stop.detail, testing::contains(cause));
}

TEST_CASE("an expression is described and its registers are listed") {
  const Abi& abi = *find_abi("x86_64");
  const Bytes code = testing::hex("7678 06 33 920c00 22");
  CHECK(describe_expression(abi, code) ==
        "DW_OP_breg6 (rbp): -8; DW_OP_deref; DW_OP_lit3; DW_OP_bregx (r12): 0; DW_OP_plus");
  CHECK(expression_inputs(abi, code) == (slot_bit(abi.slot_of(6)) | slot_bit(abi.slot_of(12))));
}

} // namespace jitrig
