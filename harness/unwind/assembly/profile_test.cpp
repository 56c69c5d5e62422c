#include "harness/support/text.hpp"
#include "harness/unwind/assembly/profile.hpp"
#include "harness/unwind/notation.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

#include <algorithm>

namespace jitrig::assembly {
namespace {

/// Each line is an instruction and its row. An empty row is not compared, and "?" is not known.
void check_profile(const char* target_name, const std::vector<testing::Decoding>& lines,
                   const std::string& preamble = {}) {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("needs clang-19 and lld-19");
  }
  const Target& target = *find_target(target_name);
  std::vector<std::string> texts;
  std::ranges::transform(lines, std::back_inserter(texts), &testing::Decoding::text);
  Bytes code;
  std::vector<Offset> offsets;
  for (const Bytes& piece : testing::assemble_with_clang(target, texts, preamble)) {
    offsets.push_back(static_cast<Offset>(code.size()));
    code.insert(code.end(), piece.begin(), piece.end());
  }
  const Profile profile(target.abi, *target.decoder(),
                        {.entry = testing::snippet_origin | target.abi.mode_bits, .bytes = code});
  for (std::size_t index = 0; index < lines.size(); ++index) {
    const auto point = profile.instructions().find(offsets[index]);
    const std::optional<Row> row =
        point != profile.instructions().end() ? profile.row(point->second) : std::nullopt;
    INFO(lines[index].text);
    if (!lines[index].meaning.empty()) {
      CHECK((row ? notation(target.abi, *row) : "?") == lines[index].meaning);
    }
  }
}

} // namespace

TEST_CASE("a profile does not carry a frame past a call that never returns") {
  check_profile("x86_64", {{"test %edi, %edi; jz 1f", "rsp+8 ra=c-8"},
                           {"push %rbx"},
                           {"xor %ebx, %ebx"},
                           {"call *%rax", "rsp+16 rbx=c-16 ra=c-8"},
                           {"nop", "?"},
                           {"1: ret", "rsp+8 ra=c-8"}});
}

TEST_CASE("a profile gives each case of a switch the frame that it returns with") {
  check_profile("x86_64", {{"test %edi, %edi; jz 1f"},
                           {"jmp *%rsi"},
                           {"1: sub $24, %rsp"},
                           {"jmp *%rdx"},
                           {"add $24, %rsp", "rsp+32 ra=c-8"},
                           {"ret"},
                           {"mov $1, %eax", "rsp+8 ra=c-8"},
                           {"ret"},
                           {"mov $2, %eax; ud2", "?"}});
}

TEST_CASE("a profile does not guess where paths with different frames join") {
  check_profile("x86_64", {{"test %edi, %edi; jz 1f"},
                           {"sub $16, %rsp", "rsp+8 ra=c-8"},
                           {"1: inc %eax", "?"},
                           {"ud2"}});
}

TEST_CASE("code that pops a frame which it did not build has no profile") {
  check_profile("x86_64", {{"call *%rax", "?"}, {"add $40, %rsp", "?"}, {"ret", "?"}});
}

TEST_CASE("a profile follows a realigned frame through its saved stack pointer") {
  check_profile("i386", {{"lea 4(%esp), %ecx"},
                         {"and $-16, %esp"},
                         {"pushl -4(%ecx); push %ebp", "ecx+0 ra=c-4"},
                         {"mov %esp, %ebp; push %ecx"},
                         {"call *%eax"},
                         {"mov -4(%ebp), %ecx", "exp ebp=exp ra=c-4"},
                         {"leave"},
                         {"lea -4(%ecx), %esp", "ecx+0 ra=c-4"},
                         {"ret", "esp+4 ra=c-4"}});
}

TEST_CASE("a profile keeps the frame after a conditional epilogue") {
  check_profile("arm", {{"push {r4, lr}; sub sp, #8; mov r4, r0; bl .+64; cmp r0, #0"},
                        {"addeq sp, #8", "sp+16 r4=c-8 ra=c-4"},
                        {"popeq {r4, pc}", "?"},
                        {"add sp, #8", "sp+16 r4=c-8 ra=c-4"},
                        {"pop {r4, pc}", "sp+8 r4=c-8 ra=c-4"}});
}

TEST_CASE("a profile applies a delay slot only on the paths that run it") {
  check_profile("mipsel",
                {{"beqzl $4, 1f"},
                 {"addiu $sp, -16", "sp+0"},
                 {"jr $ra; nop", "sp+0"},
                 {"1: jr $ra", "sp+16"},
                 {"addiu $sp, 16", "sp+16"}},
                ".set noreorder");
}

TEST_CASE("any bytes give a profile or none") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const std::unique_ptr<Decoder> decoder = target->decoder();
  std::uint32_t random = 1;
  std::size_t instructions = 0;
  for (int count = 0; count < 20; ++count) {
    Bytes code(255);
    for (std::uint8_t& byte : code) {
      random = random * 1664525 + 1013904223;
      byte = static_cast<std::uint8_t>(random >> 24U);
    }
    const Address start = testing::snippet_origin;
    const Profile profile(target->abi, *decoder,
                          {.entry = start | target->abi.mode_bits, .bytes = code});
    CHECK(std::ranges::all_of(profile.instructions(), [&](const auto& point) {
      return point.second.range.end <= start + code.size();
    }));
    instructions += profile.instructions().size();
  }
  CHECK(instructions != 0);
}

} // namespace jitrig::assembly
