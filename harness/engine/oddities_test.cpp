#include "harness/engine/engine_testing.hpp"
#include "harness/engine/qemu/child_map.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::testing {
namespace {

/// Runs `test` on each engine, with the texts end to end from the origin, and an exit that gives
/// the first scratch register after them. `starts` are the texts' addresses.
void with_snippets(std::string_view name, const std::string& preamble,
                   const std::vector<std::string>& texts,
                   const std::function<void(Engine&, const std::vector<Address>& starts)>& test) {
  if (!has_clang_and_lld()) {
    SKIP_TEST("clang and lld are not installed");
  }
  const auto is_named = [&](const Rig& rig) { return rig.abi().name == name; };
  on_rigs(is_named, [&](const Rig& rig) {
    TinyProgram program(rig.target);
    std::vector<Address> starts{TinyProgram::origin};
    for (const Bytes& code : assemble_with_clang(rig.target, texts, preamble)) {
      program.place(starts.back(), code);
      starts.push_back(starts.back() + code.size());
    }
    while (program.code().here() < starts.back()) {
      program.mark();
    }
    program.code().system_call(rig.target.kernel.exit_group, {});
    test(*rig.start(program), starts);
  });
}

TEST_CASE("a rep prefix is one execution and a loop onto itself is many") {
  with_snippets("x86_64", "",
                {"mov $0x405000, %edi; mov $300, %ecx", "rep stosb", "mov $3, %cl", "loop ."},
                [](Engine& engine, const std::vector<Address>& starts) {
                  Recorder recorder;
                  engine.set_observer(&recorder);
                  engine.add_breakpoint(starts[1]);
                  CHECK(engine.resume({}).reason == Stop::Reason::breakpoint);
                  CHECK(engine.resume({}).reason == Stop::Reason::exited);
                  CHECK(recorder.visits(starts[1]) == 1);
                  CHECK(recorder.visits(starts[3]) == 3);
                });
}

TEST_CASE("a stop inside an IT block keeps the block's conditions") {
  with_snippets("thumb", ".syntax unified\n.thumb\n",
                {"movs r0, #1; cmp r0, #1; ittet eq; addeq r0, #2; addeq r0, #4; addne r0, #8; "
                 "addeq r0, #16"},
                [](Engine& engine, const std::vector<Address>& starts) {
                  const Address second_of_block = starts[0] + 8;
                  CHECK(run_to(engine, second_of_block).reason == Stop::Reason::breakpoint);
                  CHECK(engine.pc() == (second_of_block | 1U));
                  CHECK(value_of(engine, 0) == 3U);
                  CHECK(exit_status_of(engine.resume({})) == 23);
                });
}

TEST_CASE("a step takes a branch with its delay slot and a stop in the slot keeps the branch") {
  with_snippets("mips", ".set noreorder\n",
                {"b .+12; li $4, 1; li $4, 2", "b .+12; addiu $4, $4, 4; li $4, 8"},
                [](Engine& engine, const std::vector<Address>& starts) {
                  CHECK(engine.resume({.single_step = true}).reason == Stop::Reason::stepped);
                  CHECK(engine.pc() == starts[1]);
                  CHECK(run_to(engine, starts[1] + 4).reason == Stop::Reason::breakpoint);
                  CHECK(run_to(engine, starts[2]).reason == Stop::Reason::breakpoint);
                  CHECK(value_of(engine, 4) == 5U);
                });
}

TEST_CASE("an exclusive sequence completes while it is watched") {
  with_snippets("aarch64", "",
                {"movz x1, #0x40, lsl #16; movk x1, #0x5000",
                 "ldxr x0, [x1]; add x0, x0, #3; stxr w2, x0, [x1]; cbnz w2, .-12", "ldr x0, [x1]"},
                [](Engine& engine, const std::vector<Address>& starts) {
                  Recorder recorder;
                  engine.set_observer(&recorder);
                  CHECK(exit_status_of(engine.resume({})) == 3);
                  CHECK(recorder.visits(starts[1]) == 1);
                });
}

TEST_CASE("a caller's register window is on the stack at every stop") {
  with_snippets("sparc64", "", {"save %sp, -192, %sp; mov 77, %l0; save %sp, -192, %sp", "nop"},
                [](Engine& engine, const std::vector<Address>& starts) {
                  const Abi& abi = engine.target().abi;
                  run_to(engine, starts[1]);
                  const Address window =
                      value_of(engine, abi.frame_pointer).value() + abi.stack_bias;
                  CHECK(engine.read_unsigned(window, 8, abi.byte_order) == 77U);
                  CHECK(engine.pc() == starts[1]);
                  CHECK(engine.resume({}).reason == Stop::Reason::exited);
                });
}

TEST_CASE("only what means something else counts as a changed mapping") {
  const Abi& abi = *find_abi("x86_64");
  const auto before = parse_child_mappings("1000-5000 r--p 00002000 08:02 7   /a b\n"
                                           "5000-6000 ---p 00000000 00:00 0\n"
                                           "8000-9000 rw-p 00000000 00:00 0   [heap]\n",
                                           abi);
  REQUIRE(before.size() == 2);
  CHECK(before[0].path == "/a b");
  CHECK(before[1].path.empty());
  const auto after = parse_child_mappings("1000-2000 r--p 00002000 08:02 7   /a b\n"
                                          "2000-3000 rw-p 00003000 08:02 7   /a b\n"
                                          "3000-5000 r--p 00004000 08:02 7   /a b\n"
                                          "8000-b000 rw-p 00000000 00:00 0   [heap]\n",
                                          abi);
  CHECK(changed_ranges(before, after) ==
        std::vector<AddressRange>{{0x2000, 0x3000}, {0x9000, 0xb000}});
}

} // namespace
} // namespace jitrig::testing
