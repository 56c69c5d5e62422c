#include "harness/explain/lint/lint.hpp"

#include "harness/object/tables/exidx_table.hpp"
#include "harness/report/verdict.hpp"
#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

using namespace testing;

/// Such as "object overlapping-fdes f+8", for each finding.
std::string summarize_findings(const std::vector<Finding>& findings) {
  std::vector<std::string> parts;
  for (const Finding& finding : findings) {
    parts.push_back(fmt::format("{} {}", severity_name(finding.severity), finding.code));
    for (const std::uint64_t offset : finding.offsets) {
      parts.back() += fmt::format(" {}+{}", finding.function, offset);
    }
  }
  return join(parts, ", ");
}

std::string lint_of(const HandmadeElf& elf, const LintOptions& options = {}) {
  return summarize_findings(lint_object(elf.build(), options));
}

/// push %rbx; sub $16, %rsp; add $16, %rsp; pop %rbx; ret
const std::string framed_code = "53 4883ec10 4883c410 5b c3";
const std::string framed_rows = "41 0e10 8302 44 0e20 44 0e10 41 0e08";

HandmadeElf function_with(const std::vector<HandmadeFde>& fdes = {{0x1000, 11, framed_rows}}) {
  HandmadeElf elf("x86_64", 0x1000, 0);
  elf.set_code(hex(framed_code + "ccccccccccccccccccccccccccccccccccccccccccc0"));
  elf.functions = {{"f", 0, 11}};
  add_debug_frame(elf, fdes);
  return elf;
}

std::string lint_of_rows(const std::string& instructions) {
  return lint_of(function_with({{0x1000, 11, instructions}}));
}

/// A DWARF 2 table for a.c, with one line at 0x1000 and an end `size` bytes later.
Bytes line_table(const std::string& size) {
  return frame_entry(hex("0200 17000000 01 01 fb 0e 0a 000101010100000001 00 612e6300000000 00"
                         "0009 02 0010000000000000 01 02" +
                         size + "000101"));
}

} // namespace

TEST_CASE("a right object has no finding") { CHECK(lint_of(function_with()).empty()); }

TEST_CASE("lint names what is not an object for the process") {
  CHECK(summarize_findings(lint_object(hex("01000000"))) == "object not-elf");
  CHECK(summarize_findings(lint_object(hex("7f454c46"))) == "object malformed-elf");
  CHECK(lint_of(function_with(), {.abi = find_abi("i386")}) == "object wrong-target");
  CHECK(lint_of(HandmadeElf("arm", 0x1000, 4), {.abi = find_abi("thumb")}).empty());
}

TEST_CASE("lint finds the wrong byte order in the header and in the tables") {
  HandmadeElf elf("s390x", 0x1000, 16);
  elf.order = ByteOrder::little;
  add_debug_frame(elf, {{0x1000, 16}}, "0c0fa001");
  CHECK(lint_of(elf) == "object wrong-byte-order");
  elf.order = ByteOrder::big;
  CHECK(lint_of(elf) == "object wrong-byte-order");
  CHECK(lint_of(HandmadeElf("mipsel", 0x1000, 4), {.abi = find_abi("mips")}) ==
        "object wrong-byte-order");

  // Big-endian ARM exists, so only a process can say that this is wrong.
  HandmadeElf arm("arm", 0x1000, 4);
  arm.order = ByteOrder::big;
  CHECK(lint_of(arm).empty());
  CHECK(lint_of(arm, {.abi = arm.abi}) == "object wrong-byte-order");
}

TEST_CASE("lint finds PROGBITS text that lies past the end or over other sections") {
  for (const std::uint64_t size : {0x100000, 16}) {
    HandmadeElf elf("x86_64", 0x1000, size);
    elf.sections[1].type = SHT_PROGBITS;
    CHECK(lint_of(elf) == "object progbits-without-bytes");
  }
}

TEST_CASE("lint finds the mode bit where only a symbol should have it") {
  const auto thumb = [](Address section, Address fde) {
    HandmadeElf elf("thumb", section, 16);
    elf.functions = {{"f", 1, 16}};
    add_debug_frame(elf, {{fde, 16}}, "0c0d00");
    return lint_of(elf);
  };
  CHECK(thumb(0x1000, 0x1000).empty());
  CHECK(thumb(0x1001, 0x1000) == "object mode-bit-in-section");
  CHECK(thumb(0x1000, 0x1001) == "object mode-bit-in-fde f+0");
}

TEST_CASE("lint warns of an allocatable eh_frame at address zero") {
  CHECK(lint_of(function_with().add({".eh_frame", hex("00000000"), 0, SHF_ALLOC})) ==
        "warning eh-frame-at-zero");
  CHECK(lint_of(function_with().add({".eh_frame", hex("00000000"), 0, 0})).empty());
}

TEST_CASE("lint finds a pc-relative address that overflowed") {
  // The field is at 0x201c, and reaches 0x1000.
  const Bytes frames = hex("10000000 00000000 01 7a5200 04 78 1e 01 1b 0c1f00"
                           "0d000000 18000000 e4efffff 10000000 00");
  const auto placed_at = [&](Address code, const std::string& relocation = "") {
    HandmadeElf elf("aarch64", code, 16);
    elf.functions = {{"f", 0, 16}};
    elf.add({".eh_frame", frames, 0x2000, SHF_ALLOC});
    elf.add({.name = ".rela.eh_frame",
             .bytes = hex(relocation),
             .type = SHT_RELA,
             .link = 4,
             .info = 2});
    return lint_of(elf);
  };
  const std::string prel32 = "1c00000000000000 05010000 01000000 0000000000000000";
  CHECK(placed_at(0x1000).empty());
  CHECK(placed_at(0x500001000) == "object fde-address-overflow f+0");
  CHECK(placed_at(0x70000000, prel32).empty());
  CHECK(placed_at(0x500001000, prel32) == "object fde-address-overflow");
  CHECK(placed_at(0x1000, "ff00000000000000 05010000 01000000 0000000000000000") ==
        "object bad-relocation");
  CHECK(placed_at(0x1000, "1c00000000000000 77770000 01000000 0000000000000000") ==
        "warning unknown-relocation");
}

TEST_CASE("lint finds an abbreviation table without its end") {
  const auto with_table = [](const std::string& table, const std::string& offset = "00000000") {
    return lint_of(function_with()
                       .add({".debug_info", frame_entry(hex("0200" + offset + "08 01 6100"))})
                       .add({".debug_abbrev", hex(table)}));
  };
  CHECK(with_table("01 11 00 0308 0000 00").empty());
  CHECK(with_table("01 11 00 0308 0000") == "object unterminated-abbreviations");
  CHECK(with_table("01 11 00 0308 0000 00", "40000000") == "object malformed-debug-info");
}

TEST_CASE("lint finds a line sequence that ends early, or that no unit refers to") {
  CHECK(lint_of(function_with().add({".debug_line", line_table("0b")})) ==
        "object orphan-line-table f+0");
  CHECK(lint_of(function_with().add({".debug_line", line_table("0a")})) ==
        "object line-sequence-ends-early f+10, object orphan-line-table f+0");
  CHECK(lint_of(function_with().add({".debug_line", frame_entry(hex("6300 0000"))})) ==
        "object malformed-line-table");
}

TEST_CASE("lint finds FDEs in the wrong place") {
  CHECK(lint_of(function_with({{0x1000, 5}, {0x1005, 6}})).empty());
  CHECK(lint_of(function_with({{0x1000, 11}, {0x1009, 2}})) == "object overlapping-fdes f+9");
  CHECK(lint_of(function_with({{0x1000, 10}})) == "object fde-misses-symbol f+10");
  CHECK(lint_of(function_with({{0x1001, 10}})) == "object fde-misses-symbol f+0");
  CHECK(lint_of(function_with({{0x1010, 11}})) == "object fde-misses-symbol f+0");
  CHECK(lint_of(function_with({{0x1000, 0}})) == "object fde-misses-symbol f+0");
  CHECK(lint_of(function_with({{0x1010, 4}})) == "warning fde-misses-symbol f+0");
  CHECK(lint_of(function_with({{0x1000, 0x100}})) == "object fde-outside-code f+0");
  CHECK(lint_of(function_with({{0, 11}})) == "object fde-outside-code");
}

TEST_CASE("lint finds rows that start in the wrong place") {
  CHECK(lint_of_rows("41 0e10 43 0e20") == "object row-inside-instruction f+4");
  CHECK(lint_of_rows("41 0e10 43 0e10").empty()); // It changes nothing.
  CHECK(lint_of_rows("4b 0e10").empty());
  CHECK(lint_of_rows("4c 0e10") == "warning row-outside-fde f+0");

  HandmadeElf fixed("aarch64", 0x1000, 32);
  fixed.functions = {{"f", 0, 16}, {"g", 16, 16}};
  add_debug_frame(fixed, {{0x1000, 16, "46 0e10"}, {0x1010, 16, "41 0e10"}}, "0c1f00");
  CHECK(lint_of(fixed) == "object row-inside-instruction f+6, warning row-inside-instruction g+1");
}

TEST_CASE("lint does not take data after a return for instructions") {
  HandmadeElf elf = function_with({{0x1000, 11, "43 0e10"}});
  elf.set_code(hex("c3 48b8 90909090909090c3")); // Decoded from +1, a movabs would hide +3.
  CHECK(lint_of(elf).empty());
}

TEST_CASE("lint reads NOBITS code from memory or says that it could not") {
  HandmadeElf elf("x86_64", 0x1000, 11);
  elf.functions = {{"f", 0, 11}};
  add_debug_frame(elf, {{0x1000, 11, "43 0e20"}});
  std::vector<std::string> unchecked;
  CHECK(lint_of(elf, {.unchecked = &unchecked}).empty());
  CHECK_THAT(join(unchecked, ""), contains("1 FDE against the code"));
  BytesAtAddress code(0x1000, hex(framed_code));
  CHECK(lint_of(elf, {.code = &code}) == "object row-inside-instruction f+3");
}

TEST_CASE("lint finds rules for registers that cannot be callee-saved") {
  CHECK(lint_of_rows("41 05 c801 02") == "object not-callee-saved f+1");
  CHECK(lint_of_rows("41 8202") == "warning not-callee-saved f+1");
  CHECK(lint_of_rows("41 0702").empty());

  HandmadeElf saves_it = function_with({{0x1000, 11, "41 8202"}});
  saves_it.sections[1].bytes[0] = 0x51; // push %rcx
  CHECK(lint_of(saves_it).empty());
}

TEST_CASE("lint finds tables that cannot be interpreted") {
  CHECK(lint_of_rows("41 0b") == "object malformed-cfi f+1");
  CHECK(lint_of_rows("41 0f 01 e0") == "object malformed-cfi f+1");
  CHECK(lint_of(function_with().add({".eh_frame", hex("ff000000 00")})) == "object malformed-cfi");
  const auto with_entry = [](const std::string& word) {
    return lint_of(HandmadeElf("arm", 0x1000, 16)
                       .add({".ARM.exidx", hex("00f0ff7f" + word), 0x2000, SHF_ALLOC}));
  };
  CHECK(with_entry("b0b0a880").empty());
  CHECK(with_entry("b0b0ff80") == "object malformed-exidx");
  CHECK(with_entry("00100000") == "object malformed-exidx");
}

TEST_CASE("lint holds eh_frame_hdr to the FDEs") {
  const auto with_header = [](const std::string& fields) {
    HandmadeElf elf("x86_64", 0x1000, 16);
    elf.add({".eh_frame",
             hex("10000000 00000000 01 7a5200 01 78 10 01 03 0c0708"
                 "0d000000 18000000 00100000 10000000 00"),
             0x2000, SHF_ALLOC});
    return lint_of(elf.add({".eh_frame_hdr", hex("01 03 03 3b" + fields), 0x3000, SHF_ALLOC}));
  };
  CHECK(with_header("00200000 01000000 00e0ffff 14f0ffff").empty());
  for (const char* wrong :
       {"08200000 01000000 00e0ffff 14f0ffff", "00200000 01000000 04e0ffff 14f0ffff",
        "00200000 01000000 00e0ffff 00f0ffff", "00200000 02000000 00e0ffff 14f0ffff"}) {
    CHECK(with_header(wrong) == "object wrong-eh-frame-hdr");
  }
}

TEST_CASE("lint lets GCC save the registers that carry an exception") {
  std::size_t libraries = 0;
  for (const std::filesystem::path& libc : cross_libcs()) {
    const std::filesystem::path path = libc.parent_path() / "libgcc_s.so.1";
    if (std::filesystem::exists(path)) {
      ++libraries;
      CAPTURE(path);
      CHECK_THAT(summarize_findings(lint_object(ObjectFile::open(path))),
                 !contains("not-callee-saved") && !contains("object "));
    }
  }
  if (libraries == 0) {
    SKIP_TEST("needs a libgcc-s1-ARCH-cross package");
  }
}

TEST_CASE("lint says of the cross libcs only that clone and the context functions have gaps",
          "[long]") {
  if (cross_libcs().empty()) {
    SKIP_TEST("needs a libc6-ARCH-cross package");
  }
  for (const std::filesystem::path& path : cross_libcs()) {
    const ObjectFile object = ObjectFile::open(path);
    CHECK(object.fde_ranges().size() + object.exidx().entries().size() > 500);
    for (const Finding& finding : lint_object(object)) {
      CAPTURE(path, finding.message);
      CHECK(finding.severity == Severity::warning);
      CHECK((finding.function == "clone" || finding.function.ends_with("context")));
    }
  }
}

TEST_CASE("lint fails only LuaJIT's AArch64 objects among those of real JITs") {
  if (!std::filesystem::exists(captured_objects())) {
    SKIP_TEST("needs ../shared/objects");
  }
  for (const auto& entry : std::filesystem::directory_iterator(captured_objects())) {
    std::vector<Finding> findings = lint_object(read_file(entry.path()));
    std::erase_if(findings,
                  [](const Finding& finding) { return finding.severity == Severity::warning; });
    const std::string name = entry.path().filename();
    CAPTURE(name);
    CHECK((findings.empty() ? "" : findings[0].code) == (!name.ends_with(".elf") ? "not-elf"
                                                         : name.starts_with("luajit-aarch64")
                                                             ? "not-callee-saved"
                                                             : ""));
  }
}

} // namespace jitrig
