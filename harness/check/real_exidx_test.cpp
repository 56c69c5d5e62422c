// Holds the verdict for exceptions to the real libgcc on 32-bit ARM, whose tables are a program's
// own .ARM.exidx and cannot be registered.

#include "testing/oracle/random_program.hpp"
#include "testing/oracle/shell.hpp"

#include <fmt/format.h>

#include <random>

namespace jitrig {
namespace {

/// What a prologue does, or what its directives say that it does.
struct ArmFrame {
  unsigned words = 0; ///< A bit for each register that is pushed beside lr.
  unsigned first_double = 8;
  unsigned doubles = 0;
  unsigned locals = 0;
  /// How far r7 is set above the stack pointer, which then moves on. Negative for no such thing.
  int pointer_offset = -1;
  bool can_unwind = true;
};

constexpr unsigned pointer_bit = 1U << 7U;

ArmFrame random_arm_frame(std::mt19937& random) {
  const auto below = [&](unsigned limit) { return static_cast<unsigned>(random() % limit); };
  ArmFrame frame{.words = below(256) << 4U,
                 .first_double = 8 + below(4),
                 .doubles = below(5),
                 .locals = 8 * below(100),
                 .pointer_offset = below(3) == 0 ? 8 * static_cast<int>(below(3)) : -1};
  frame.words |= frame.pointer_offset >= 0 ? pointer_bit : 0;
  // The stack stays aligned to 8.
  frame.locals += std::popcount(frame.words) % 2 == 0 ? 4 : 0;
  return frame;
}

/// The right description comes first.
std::vector<ArmFrame> descriptions_of(const ArmFrame& frame) {
  std::vector<ArmFrame> all{frame};
  const auto copy = [&]() -> ArmFrame& { return all.emplace_back(frame); };
  for (unsigned reg = 3; reg <= 12; ++reg) {
    copy().words ^= 1U << reg;
    copy().words ^= 3U << (reg - 1);
  }
  copy().doubles += 1;
  copy().doubles = 0;
  copy().first_double += 1;
  copy().locals += 4;
  copy().locals += 8;
  copy().locals = 0;
  copy().pointer_offset = frame.pointer_offset < 0 ? 0 : -1;
  copy().pointer_offset += frame.pointer_offset < 0 ? 0 : 4;
  copy().can_unwind = false;
  return all;
}

std::string word_list(const ArmFrame& frame, std::string_view last) {
  std::string list;
  for_each_slot(frame.words, [&](Slot reg) { list += fmt::format("r{}, ", reg); });
  return fmt::format("{{{}{}}}", list, last);
}

/// The instruction or directive, with the frame's doubles; nothing if it has none.
std::string with_doubles(std::string_view verb, const ArmFrame& frame) {
  std::vector<std::string> names;
  for (unsigned index = 0; index < frame.doubles; ++index) {
    names.push_back(fmt::format("d{}", frame.first_double + index));
  }
  return names.empty() ? "" : fmt::format("{} {{{}}}\n", verb, fmt::join(names, ", "));
}

std::string arm_stub(std::size_t number, const ArmFrame& real, const ArmFrame& said) {
  std::string text = fmt::format(".type stub_{0}, %function\nstub_{0}: .fnstart\n", number);
  text += said.can_unwind ? fmt::format(".save {}\n{}.pad #{}\n", word_list(said, "lr"),
                                        with_doubles(".vsave", said), said.locals)
                          : ".cantunwind\n";
  if (said.can_unwind && said.pointer_offset >= 0) {
    text += fmt::format(".setfp r7, sp, #{}\n", said.pointer_offset);
  }
  text += fmt::format("push {}\n{}sub sp, #{}\n", word_list(real, "lr"),
                      with_doubles("vpush", real), real.locals);
  for_each_slot(real.words, [&](Slot reg) { text += fmt::format("mov r{0}, #{0}\n", reg); });
  for (unsigned index = 0; index < real.doubles; ++index) {
    text += fmt::format("vmov d{}, r0, r0\n", real.first_double + index);
  }
  text += real.pointer_offset < 0 ? "blx r0\n"
                                  : fmt::format("add r7, sp, #{0}\nsub sp, #40\nblx r0\n"
                                                "sub r7, #{0}\nmov sp, r7\n",
                                                real.pointer_offset);
  return text + fmt::format("add sp, #{0}\n{1}pop {2}\n.fnend\n.size stub_{3}, . - stub_{3}\n",
                            real.locals, with_doubles("vpop", real), word_list(real, "pc"), number);
}

} // namespace

TEST_CASE("the verdict for exceptions is what the real libgcc does with .ARM.exidx") {
  const std::string mode = GENERATE("arm", "thumb");
  INFO(mode);
  if (!find_program({"arm-linux-gnueabihf-g++"})) {
    SKIP_TEST("arm-linux-gnueabihf-g++ is missing");
  }
  std::mt19937 random(static_cast<std::uint32_t>(mode.size()));
  std::vector<std::string> stubs;
  std::set<std::size_t> right;
  for (std::uint32_t seed = 0; seed < testing::seed_count(5); ++seed) {
    const ArmFrame frame = random_arm_frame(random);
    right.insert(stubs.size());
    for (const ArmFrame& said : descriptions_of(frame)) {
      stubs.push_back(arm_stub(stubs.size(), frame, said));
    }
  }
  std::string text =
      fmt::format(".syntax unified\n.fpu vfpv3\n.{}\n{}.data\n.globl stubs\nstubs:\n", mode,
                  fmt::join(stubs, ""));
  for (std::size_t index = 0; index < stubs.size(); ++index) {
    text += fmt::format(".word stub_{}\n", index);
  }
  const testing::Shell shell;
  write_file(shell.folder() / "stubs.s", text + ".word 0\n");
  shell.must("arm-linux-gnueabihf-g++ -O2 -w -marm -static $(seq -f -ffixed-r%g 4 11) "
             "$(seq -f -ffixed-d%g 8 15) $SOURCES/exidx_thrower.cc stubs.s -o thrower");
  const std::string real =
      shell
          .run(shell_quote((testing::built_engine().qemu_folder / "qemu-arm").string()) +
               " ./thrower")
          .output;
  REQUIRE(real.size() == stubs.size());
  const testing::CheckedRun checked =
      testing::run_check({"--function", "stub_*", "--require", "exceptions", "--",
                          shell.folder() / "thrower", "call"});
  const std::set<std::string> broken = checked.broken_for("exceptions");
  std::string disagreements;
  for (std::size_t index = 0; index < stubs.size(); ++index) {
    const bool crosses = real[index] == 'y';
    if (crosses == broken.contains(fmt::format("stub_{}", index)) ||
        (!crosses && right.contains(index))) {
      disagreements += fmt::format("libgcc {}:\n{}\n", crosses ? "crosses" : "fails", stubs[index]);
    }
  }
  fmt::print("{}: {} tables, of which libgcc fails on {}\n", mode, stubs.size(),
             std::ranges::count(real, 'n'));
  CHECK(real.find('n') != std::string::npos);
  CHECK(disagreements == "");
}

} // namespace jitrig
