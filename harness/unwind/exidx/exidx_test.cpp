#include "harness/object/byte_reader.hpp"
#include "harness/unwind/exidx/exidx_program.hpp"
#include "harness/unwind/exidx/exidx_unwinder.hpp"
#include "harness/unwind/row_evaluator.hpp"
#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

#include <fmt/format.h>

#include <map>

namespace jitrig {
namespace {

using namespace testing;

std::optional<Row> row_of_program(const std::string& code) {
  const Bytes bytes = hex(code);
  return run_exidx_program(decode_exidx_program(bytes), *find_abi("arm"));
}

/// Follows the text of `readelf -u` for one entry. Empty where sp itself is popped.
std::string row_from_readelf(const Abi& abi, const std::vector<std::string_view>& steps) {
  CfaRule vsp{abi.stack_pointer, 0};
  std::map<DwarfRegister, std::int64_t> saved;
  for (const std::string_view step : steps) {
    if (step.starts_with("vsp = vsp ")) {
      vsp.offset += (step[10] == '-' ? -1 : 1) * std::stoll(std::string(step.substr(12)));
    } else if (step.starts_with("vsp = ")) {
      vsp = {abi.find_register(step.substr(6)).value(), 0};
    } else if (step.starts_with("pop {")) {
      const bool doubles = step[5] == 'D';
      for (const std::string_view item : split(step.substr(5, step.size() - 6), ',')) {
        const std::vector<std::string_view> ends = split(trim(item), '-');
        const auto number = [&](std::string_view name) {
          return (doubles ? 256 : 0) + parse_unsigned(name.substr(1)).value();
        };
        for (auto reg = number(ends.front()); reg <= number(ends.back()); ++reg) {
          saved[reg] = vsp.offset;
          vsp.offset += doubles ? 8 : 4;
        }
      }
    } else {
      REQUIRE(step == "finish");
    }
  }
  Row row{.cfa = vsp, .return_column = saved.contains(15) ? 15U : 14U};
  for (const auto& [reg, offset] : saved) {
    row.rules.push_back({reg, RegisterRule::Kind::offset, offset - vsp.offset});
  }
  return saved.contains(abi.stack_pointer) ? "" : notation(abi, row);
}

} // namespace

TEST_CASE("each ARM unwinding instruction gives its row") {
  const auto [code, expected] = GENERATE(table<std::string, std::string>({
      {"b0 3f", "sp+0"},
      {"3f 41", "sp+248"},
      {"b2 8001", "sp+1028"},
      {"8408", "sp+8 r7=c-8 ra=c-4"},
      {"a1", "sp+8 r4=c-8 r5=c-4"},
      {"b108 a8", "sp+12 r3=c-12 r4=c-8 ra=c-4"},
      {"9b 40 8480", "r11+4 r11=c-8 ra=c-4"},
      {"d1", "sp+16 d8=c-16 d9=c-8"},
      {"b8", "sp+12 d8=c-12"},
      {"b391", "sp+20 d9=c-20 d10=c-12"},
      {"c9a0 c800", "sp+16 d10=c-16 d16=c-8"},
      {"c1 c601 c703 b4 b5", "sp+44"},
      {"a0 97 8400", "r7+4 r4=exp ra=c-4"},
  }));
  CAPTURE(code);
  CHECK(notation(*find_abi("arm"), row_of_program(code).value()) == expected);
}

TEST_CASE("reserved and refusing ARM instructions give no row") {
  CHECK_FALSE(row_of_program("8000"));
  for (const std::string code :
       {"9d", "9f", "b100", "b110", "b6", "ca", "d8", "ff", "c8ff", "84"}) {
    CAPTURE(code);
    CHECK_THROWS_AS(row_of_program(code), MalformedData);
  }
}

TEST_CASE("an ARM signal frame gives back the interrupted registers") {
  // Pop r4, sp, lr and pc.
  const ObjectFile object(HandmadeElf("arm", 0x1000, 0x10)
                              .add({".ARM.exidx", hex("00f0ff7f b0018e80"), 0x2000, SHF_ALLOC})
                              .build());
  const Abi& abi = object.abi();
  BytesAtAddress stack(0x7000, hex("44000000 00800000 ee000000 00500000"));
  RegisterSet registers;
  registers.set(abi.slot_of(13), 0x7000);
  const PreparedRow row(
      abi, std::get<Row>(make_unwinder({}, object)->find_row(ReturnAddress{0x1004}, stack)));
  Recovered caller;
  row.evaluate(registers, 0x1004, stack, caller);
  CHECK(row.row().signal_frame);
  CHECK(caller.values.get(return_address_column) == 0x5000);
  CHECK(caller.values.get(abi.slot_of(4)) == 0x44);
  CHECK(caller.values.get(abi.slot_of(13)) == 0x8000);
  CHECK(caller.values.get(abi.slot_of(14)) == 0xee);
}

TEST_CASE("ARM's tables hold at call sites and only where there is no FDE") {
  const auto bytes = assemble_with_llvm_mc("thumbv7-linux-gnueabihf", R"(
    .fnstart; .save {r4, lr}; nop.w; .fnend
    .fnstart; .save {r4-r7, lr}; .vsave {d8-d9}; .pad #4096; nop.w; .fnend
    .fnstart; .personality routine; .save {r7, lr}; .setfp r7, sp; nop.w; .handlerdata; .word 0; .fnend
    .fnstart; .cantunwind; nop.w; .fnend
    .fnstart; .cfi_startproc; .pad #8; .cfi_def_cfa_offset 16; nop.w; .cfi_endproc; .fnend)");
  if (!bytes) {
    SKIP_TEST("needs llvm-mc-19");
  }
  const ObjectFile object(*bytes);
  CHECK(row_text(object, ReturnAddress{5}) == "sp+8 r4=c-8 ra=c-4");
  CHECK(row_text(object, ReturnAddress{9}) ==
        "sp+4132 r4=c-20 r5=c-16 r6=c-12 r7=c-8 ra=c-4 d8=c-36 d9=c-28");
  CHECK(row_text(object, ReturnAddress{13}) == "r7+8 r7=c-8 ra=c-4");
  CHECK_THAT(row_text(object, ReturnAddress{17}), contains("cannot be unwound"));
  CHECK(row_text(object, ReturnAddress{21}) == "sp+16");
  CHECK(row_text(object, ReturnAddress{21}, UnwinderKind::exidx) == "sp+8");
  CHECK(uses_arm_tables({}, object, 0));
  CHECK_FALSE(uses_arm_tables({}, object, 12));
  CHECK_FALSE(uses_arm_tables({}, object, 16));

  BytesAtAddress memory;
  const auto interrupted = make_unwinder({}, object)->find_row(InterruptedPc{1}, memory);
  CHECK(std::get<UnwindStop>(interrupted).reason == UnwindStop::Reason::not_known);
}

TEST_CASE("our ARM rows equal readelf's for every entry of the armhf libc") {
  const std::string path = "/usr/arm-linux-gnueabihf/lib/libc.so.6";
  if (!std::filesystem::exists(path) || !find_program({"readelf"})) {
    SKIP_TEST("needs readelf and libc6-armhf-cross");
  }
  const std::string output = run_program({.arguments = {"readelf", "-u", path}}).output;
  struct Listed {
    std::string_view heading{};
    std::vector<std::string_view> steps{};
    bool has_own_routine = false;
  };
  std::vector<Listed> listed;
  for (const std::string_view line : split(output, '\n')) {
    if (line.starts_with("0x")) {
      listed.push_back({line});
    } else if (line.starts_with("  0x")) {
      listed.back().steps.push_back(line.substr(
          line.find_first_of("vpR", 2) == std::string_view::npos ? line.find("finish")
                                                                 : line.find_first_of("vpR", 2)));
    } else if (line.starts_with("  Personality routine")) {
      listed.back().has_own_routine = true;
    }
  }

  const ObjectFile object = ObjectFile::open(path);
  REQUIRE(object.exidx().entries().size() == listed.size());
  std::map<std::string, std::size_t> counts;
  for (std::size_t index = 0; index < listed.size(); ++index) {
    const auto& [heading, steps, has_own_routine] = listed[index];
    const ExidxEntry& entry = object.exidx().entries()[index];
    CAPTURE(heading);
    CHECK(std::stoull(std::string(heading), nullptr, 16) == entry.range.begin);
    CHECK(heading.ends_with("[cantunwind]") == entry.cannot_unwind());
    if (entry.cannot_unwind()) {
      ++counts["cannot be unwound"];
      continue;
    }
    const Row row = std::get<Row>(exidx_row(object, entry));
    if (has_own_routine && steps.empty()) {
      ++counts["have a routine that readelf cannot name, so it decodes nothing"];
    } else if (const std::string expected = row_from_readelf(object.abi(), steps);
               expected.empty()) {
      CHECK(row.signal_frame);
      ++counts["pop sp"];
    } else {
      CHECK(notation(object.abi(), row) == expected);
      ++counts["are equal"];
    }
  }
  for (const auto& [what, count] : counts) {
    fmt::print("{} entries {}\n", count, what);
  }
  CHECK(counts["are equal"] > 300);
}

} // namespace jitrig
