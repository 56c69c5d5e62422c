#include "emitters/guest/guest.hpp"

#include "harness/support/process.hpp"
#include "targets/engine_binding.hpp"
#include "testing/catch.hpp"

#include <algorithm>
#include <csignal>
#include <set>

namespace jitrig::guest {
namespace {

using testing::contains;

/// Nothing when the emulator is missing.
std::optional<ProcessEnd> run_in_qemu(const Program& program, const Target& target) {
  const auto qemu = find_program({target.engines().qemu_program});
  if (!qemu) {
    return std::nullopt;
  }
  const TemporaryDirectory folder;
  write_file(folder.path() / "guest", build_guest(program, target).elf, FileMode::executable);
  return run_program({.arguments = {*qemu, "guest"}, .directory = folder.path()}).end;
}

Function stub_named(std::string name, std::vector<Statement> body, FrameShape frame = {},
                    std::string parent = {}) {
  return {.name = std::move(name),
          .code = Stub{std::move(frame), std::move(parent), std::move(body)}};
}

Program calling(std::vector<Function> functions, std::int64_t argument, std::int64_t result) {
  Register all;
  for (const Function& function : functions) {
    all.objects.push_back(function.name);
  }
  const Call call{functions.front().name, argument, result};
  return {.functions = std::move(functions), .actions = {all, call}};
}

/// Each feature adds its own amount, so the sum shows that each ran as often as it should.
std::vector<Function> every_feature() {
  return {
      stub_named("F",
                 {{.add = 1, .allocate = 40, .call = "LOOPS"},
                  {.signal = true, .call = "PARENT", .indirect = true},
                  {.when = Condition::zero, .exit = Exit::trap},
                  {.exit = Exit::tail_call, .destination = "LARGE"}},
                 {.saves = 99, .floating_saves = 99}),
      stub_named("LOOPS", {{.repeat = 3,
                            .body = {{.call = "helper"}, {.repeat = 4, .body = {{.add = 10}}}}}}),
      stub_named("PARENT", {{.grow = 16, .exit = Exit::jump, .destination = "TRACE"}, {.add = 200}},
                 {.saves = 2}),
      stub_named("TRACE",
                 {{.grow = 48, .call = "helper"},
                  {.when = Condition::zero, .exit = Exit::resume},
                  {.add = 400, .exit = Exit::resume}},
                 {}, "PARENT"),
      stub_named("LARGE", {{.add = 1000, .call = "helper"}}, {.saves = 1, .locals = 70'000}),
  };
}

} // namespace

TEST_CASE("stubs compute their result in plain QEMU on every target") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  INFO(target->abi.name);
  const auto right = run_in_qemu(calling(every_feature(), 5, 5 + 1 + 120 + 600 + 1000), *target);
  if (!right) {
    SKIP_TEST("QEMU is missing");
  }
  CHECK(right->describe() == "exited with status 0");
  CHECK(run_in_qemu(calling(every_feature(), 5, 0), *target)->exit_status == wrong_result_status);
}

TEST_CASE("new code runs at a freed address and freed code does not run") {
  const Target& target = *find_target("aarch64");
  Program program{.functions = {stub_named("OLD", {{.set = 1}}), stub_named("NEXT", {{.set = 3}}),
                                stub_named("NEW", {{.set = 2, .nops = 40}})},
                  .actions = {Register{.objects = {"OLD", "NEXT"}}, Call{"OLD", 0, 1},
                              Unregister{.objects = {"OLD"}}, Register{.objects = {"NEW"}},
                              Call{"NEW", 0, 2}, Call{"NEXT", 0, 3}}};
  program.functions[2].at = "OLD";
  const Guest built = build_guest(program, target);
  CHECK(built.find_function("NEW")->address == built.find_function("OLD")->address);
  const auto end = run_in_qemu(program, target);
  if (!end) {
    SKIP_TEST("QEMU is missing");
  }
  CHECK(end->succeeded());
  program.actions.insert(program.actions.end(), {Free{{"NEW"}}, Call{"NEW"}});
  CHECK(run_in_qemu(program, target)->signal == SIGILL);
}

TEST_CASE("no two saved registers in a guest get the same value") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  INFO(target->abi.name);
  const Guest built = build_guest(calling(every_feature(), 0, 0), *target);
  std::set<std::uint64_t> values;
  for (const BuiltFunction& function : built.functions) {
    for (const auto& [reg, value] : function.register_values) {
      CHECK(values.insert(value).second);
    }
  }
  const std::unique_ptr<Assembler> assembler = target->assembler(0);
  const RegisterRoles& roles = assembler->roles();
  const std::size_t saves = roles.integer_saves.size() + roles.floating_saves.size();
  CHECK(built.find_function("F")->register_values.size() == saves);
  CHECK(built.find_function("_start")->register_values.size() >= saves);
}

TEST_CASE("an edit changes the debug object and neither the code nor the truth") {
  const Target& target = *find_target("x86_64");
  Program program = calling({stub_named("F", {{.line = 2}}, {.saves = 2})}, 0, 0);
  const Guest right = build_guest(program, target);
  program.functions[0].edit = [](BuiltFunction& function) { function.events.clear(); };
  const Guest wrong = build_guest(program, target);
  CHECK(wrong.objects[0].bytes != right.objects[0].bytes);
  CHECK(wrong.functions[0].code == right.functions[0].code);
  CHECK(wrong.functions[0].events == right.functions[0].events);
}

TEST_CASE("a program that cannot work is refused with the cause") {
  const auto build = [](const Program& program) { build_guest(program, *find_target("riscv64")); };
  const auto with_body = [&](std::vector<Statement> body) {
    build(calling({stub_named("F", std::move(body))}, 0, 0));
  };
  CHECK_THROWS_WITH(with_body({{.call = "G"}}), contains("no function 'G'"));
  CHECK_THROWS_WITH(with_body({{.grow = -16}}), contains("its first size"));
  CHECK_THROWS_WITH(with_body({{.when = Condition::zero, .grow = 16}}), contains("condition"));
  CHECK_THROWS_WITH(with_body({{.exit = Exit::resume}}), contains("only a trace"));
  CHECK_THROWS_WITH(with_body({{.exit = Exit::jump, .destination = "F"}}), contains("parent is"));
  CHECK_THROWS_WITH(build({.functions = {stub_named("T", {}, {}, "T")}}),
                    contains("nothing enters"));
  CHECK_THROWS_WITH(build({.functions = {stub_named("main", {})}}), contains("already has"));

  const std::vector<Function> one{stub_named("F", {})};
  CHECK_THROWS_WITH(build({.functions = one, .actions = {Call{"F"}}}), contains("no earlier step"));
  CHECK_THROWS_WITH(build({.functions = one, .actions = {Unregister{.objects = {"F"}}}}),
                    contains("not registered"));
  CHECK_THROWS_WITH(build({.functions = one, .actions = {Register{.objects = {"F", "F"}}}}),
                    contains("already registered"));
  CHECK_THROWS_WITH(build({.memory = {{.address = 0x10000000, .size = 8}}}),
                    contains("own memory"));

  const ManagedCode unset{.roots = 1, .body = {{.unbox = {0}}}};
  CHECK_THROWS_WITH(build({.functions = {{.name = "M", .code = unset}}}),
                    contains("before a 'box'"));
}

} // namespace jitrig::guest
