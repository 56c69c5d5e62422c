#include "harness/object/object_file.hpp"

#include "harness/object/tables/cfi_table.hpp"
#include "testing/catch.hpp"
#include "testing/object_exercise.hpp"
#include "testing/unwind_fixtures.hpp"

#include <fmt/format.h>

#include <random>

namespace jitrig {
namespace {

using namespace testing;

const std::string two_functions =
    "int g(int);\n"
    "int first(int n) { return g(n) + 1; }\n"
    "int second(int n) { int a[n]; a[0] = g(n); return g(a[n / 2]) + n; }\n";

std::optional<Bytes> compile_for(const Target& target, std::vector<std::string> flags) {
  flags.insert(flags.begin(), target.toolchain.clang_flags.begin(),
               target.toolchain.clang_flags.end());
  flags.insert(flags.begin(), "clang-19");
  return output_of(flags, "two.c", two_functions);
}

std::string list_functions(const ObjectFile& object) {
  std::vector<std::string> parts;
  for (const FunctionSymbol& function : object.functions()) {
    parts.push_back(fmt::format("{} {:x}..{:x}{}", function.name, function.range.begin,
                                function.range.end, function.mode != 0 ? " thumb" : ""));
  }
  return join(parts, ", ");
}

} // namespace

TEST_CASE("relocation makes symbols and FDEs and lines agree on every target") {
  for (const Target* target : all_targets()) {
    // Compressed .debug_frame, or else .eh_frame where the target has it.
    for (const std::string tables :
         {"-fno-asynchronous-unwind-tables", "-fasynchronous-unwind-tables"}) {
      const auto bytes = compile_for(
          *target, {"-c", "-O1", "-g", "-gz", "-ffunction-sections", "-fno-unwind-tables", tables});
      if (!bytes) {
        SKIP_TEST("needs clang-19");
      }
      CAPTURE(target->abi.name, tables);
      const ObjectFile object(*bytes, 0x40000);
      CHECK(object.abi().elf_machine == target->abi.elf_machine);
      REQUIRE(object.functions().size() == 2);
      CHECK(object.fde_ranges() == ranges_of(object.functions()));
      std::uint32_t line = 2;
      for (const FunctionSymbol& function : object.functions()) {
        CHECK(function.range.begin >= 0x40000);
        CHECK(function.mode == target->abi.mode_bits);
        const LineRow* row = object.lines().find(function.range.begin);
        REQUIRE(row != nullptr);
        CHECK(row->line == line++);
        CHECK(object.lines().files.at(row->file).ends_with("two.c"));
      }
      for (const Finding& finding : lint_object(object)) {
        FAIL_CHECK(finding.message);
      }
    }
  }
}

TEST_CASE("a library's functions are where its FDEs are under a load bias") {
  if (cross_libcs().empty()) {
    SKIP_TEST("needs a libc6-ARCH-cross package");
  }
  constexpr Address bias = 0x10000000;
  for (const std::filesystem::path& path : cross_libcs()) {
    CAPTURE(path);
    const ObjectFile object = ObjectFile::open(path, bias);
    const Address qsort = object.abi().without_mode(object.find_symbol("qsort").value().address);
    CHECK(object.function_at(qsort)->name == "qsort");
    CHECK(object.function_at(qsort)->local_entry == (object.abi().name == "ppc64le" ? 8 : 0));
    CHECK((uses_arm_tables({}, object, qsort) || object.cfi().find(qsort)->range.begin == qsort));
    CHECK(object.find_section(".text")->range.contains(qsort));
    CHECK(object.find_symbol("environ").value().size == object.abi().address_size);
    CHECK_FALSE(object.find_symbol("no such symbol"));
    CHECK(object.segments().front().range.begin == bias);
    CHECK_THAT(std::string(object.interpreter()), contains("/ld"));
  }
}

TEST_CASE("a file without section headers is unwound through its segments") {
  const auto bytes = output_of({"clang-19", "--target=x86_64-linux-gnu", "-O1", "-fPIC", "-shared",
                                "-nostdlib", "-fuse-ld=lld"},
                               "two.c", two_functions);
  if (!bytes) {
    SKIP_TEST("needs clang-19");
  }
  Bytes bare = *bytes;
  std::fill_n(bare.begin() + offsetof(Elf64_Ehdr, e_shoff), 8, 0);
  std::fill_n(bare.begin() + offsetof(Elf64_Ehdr, e_shnum), 4, 0);
  CHECK(ObjectFile(bare, 0x5000).fde_ranges().size() == 2);
  CHECK(ObjectFile(bare, 0x5000).fde_ranges() == ObjectFile(*bytes, 0x5000).fde_ranges());
}

TEST_CASE("symbols of hand-written assembly get sensible extents") {
  const auto bytes = assemble_with_llvm_mc("armv7-linux-gnueabihf", R"(
    .globl untyped;   untyped: nop;  loop: nop
    .type typed, %function;  typed: .cfi_startproc; nop; .cfi_endproc; nop
    local: .cfi_startproc; nop;  .globl within; within: nop; .cfi_endproc
    .thumb;  .globl last;  last: nop; nop; .word 7)");
  if (!bytes) {
    SKIP_TEST("needs llvm-mc-19");
  }
  const ObjectFile object(*bytes);
  CHECK(list_functions(object) == "untyped 0..8, typed 8..c, local 10..18, last 18..20 thumb");
  CHECK(object.data_in_code() == std::vector<AddressRange>{{0x1c, 0x20}});
  CHECK(object.mode_at(0x14) == 0);
  CHECK(object.mode_at(0x18) == 1);
  CHECK(object.function_at(0xc) == nullptr);
  CHECK(to_hex(object.bytes_at({0x1c, 0x40})) == "07000000");
}

TEST_CASE("the objects of real JITs have the addresses that their headers give") {
  if (!find_program({"readelf"})) {
    SKIP_TEST("needs readelf");
  }
  if (!std::filesystem::exists(captured_objects())) {
    SKIP_TEST("needs ../shared/objects");
  }
  for (const auto& entry : std::filesystem::directory_iterator(captured_objects())) {
    if (entry.path().extension() != ".elf") {
      continue;
    }
    CAPTURE(entry.path());
    const ObjectFile object = ObjectFile::open(entry.path());
    CHECK_THAT(entry.path().filename().string(), contains('-' + object.abi().name + '-'));
    const std::string headers = run_program({.arguments = {"readelf", "-SW", entry.path()}}).output;
    const AddressRange code = object.code_ranges().at(0);
    CHECK(code.begin != 0);
    CHECK_THAT(headers,
               contains(fmt::format(" {:0{}x} ", code.begin, object.abi().address_size * 2)));
    CHECK(object.functions().at(0).range.begin - code.begin < 0x40);
    CHECK(object.functions().back().range.end == code.end);
    CHECK(object.fde_ranges() == ranges_of(object.functions()));
    for (const FunctionSymbol& function : object.functions()) {
      CHECK((object.lines().rows.empty() || object.lines().find(function.range.begin) != nullptr));
    }
  }
}

TEST_CASE("what cannot be read is refused with its cause") {
  const Bytes right = HandmadeElf("x86_64", 0x1000, 16).build();
  const auto changed = [&](std::size_t offset, std::uint8_t value) {
    Bytes bytes = right;
    bytes.at(offset) = value;
    return ObjectFile(bytes);
  };
  CHECK_THROWS_WITH(ObjectFile(Bytes{}), contains("not ELF: it is empty"));
  CHECK_THROWS_WITH(changed(0, 1), contains("not ELF: it starts with the bytes 01454c46"));
  CHECK_THROWS_WITH(changed(EI_CLASS, 9), contains("invalid class"));
  CHECK_THROWS_WITH(changed(offsetof(Elf64_Ehdr, e_machine), EM_68K), contains("ELF machine 4"));
  for (std::size_t size = SELFMAG; size < right.size(); ++size) {
    CHECK_THROWS_WITH(ObjectFile(Bytes(right.begin(), right.begin() + size)),
                      contains("truncated"));
  }
}

TEST_CASE("seeded damage to an object never escapes as a crash or a stray exception") {
  std::mt19937 random(3);
  std::size_t opened = 0;
  for (const char* name : {"x86_64", "thumb", "mips", "riscv64"}) {
    const auto bytes = compile_for(*find_target(name), {"-c", "-O1", "-g", "-funwind-tables"});
    if (!bytes) {
      SKIP_TEST("needs clang-19");
    }
    for (int round = 0; round < 250; ++round) {
      Bytes damaged = *bytes;
      for (int change = 0; change < 8; ++change) {
        damaged[random() % damaged.size()] = random() % 2 != 0 ? random() : 0xff;
      }
      opened += exercise_object(damaged) ? 1 : 0;
    }
  }
  CHECK(opened > 500);
}

} // namespace jitrig
