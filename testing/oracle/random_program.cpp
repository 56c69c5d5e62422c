#include "testing/oracle/random_program.hpp"

#include "harness/support/text.hpp"

#include <cstdlib>
#include <random>

namespace jitrig::testing {
namespace {

constexpr unsigned stub_count = 3;

class ProgramMaker {
public:
  ProgramMaker(std::uint32_t seed, bool with_traces) : random_(seed), with_traces_(with_traces) {}

  guest::Program make() {
    for (unsigned index = 0; index < stub_count; ++index) {
      add_stub(index);
    }
    guest::Register registration;
    for (const guest::Function& function : program_.functions) {
      registration.objects.push_back(function.name);
    }
    program_.actions = {registration, guest::Call{.function = "F0", .argument = 0},
                        guest::Call{.function = "F0", .argument = 1}};
    return std::move(program_);
  }

private:
  // The standard distributions differ between libraries.
  unsigned below(unsigned limit) { return static_cast<unsigned>(random_() % limit); }
  bool one_in(unsigned count) { return below(count) == 0; }

  static std::string name_of(unsigned index) {
    return index < stub_count ? 'F' + std::to_string(index) : "helper";
  }

  guest::FrameShape make_frame() {
    constexpr std::array sizes{0U, 0U, 8U, 48U, 120U, 136U, 520U, 2056U, 4104U, 33000U, 70000U};
    return {.saves = one_in(6) ? 20 : below(5),
            .floating_saves = one_in(6) ? 20 : below(3),
            .locals = sizes.at(below(sizes.size())),
            .frame_pointer = one_in(3),
            .sign_return_address = one_in(4)};
  }

  guest::Statement make_exit(unsigned index) {
    guest::Statement exit{.when = one_in(2) ? guest::Condition::zero : guest::Condition::nonzero,
                          .exit = guest::Exit::ret};
    if (one_in(2)) {
      exit.exit = guest::Exit::tail_call;
      exit.destination = name_of(index + 1);
    }
    return exit;
  }

  void add_stub(unsigned index) {
    guest::Stub stub{.frame = make_frame(), .body = {{.line = 1}}};
    const bool has_trace = with_traces_ && one_in(3);
    if (index + 1 < stub_count || one_in(2)) {
      stub.body.push_back({.call = name_of(index + 1), .indirect = one_in(3)});
    }
    for (unsigned count = below(4); count > 0; --count) {
      switch (below(4)) {
      case 0:
        stub.body.push_back(make_exit(index));
        break;
      case 1:
        stub.body.push_back({.repeat = 2, .body = {{.nops = 1 + below(2)}}});
        break;
      case 2:
        stub.body.push_back(
            {.grow = static_cast<std::int32_t>(16 * (1 + below(one_in(4) ? 3000 : 8)))});
        break;
      default:
        stub.body.push_back({.allocate = has_trace ? 0 : 16 * (1 + below(8))});
      }
    }
    const std::string trace = 'T' + std::to_string(index);
    if (has_trace) {
      stub.body.push_back({.exit = guest::Exit::jump, .destination = trace});
      stub.body.push_back({.line = 9});
    }
    program_.functions.push_back({.name = name_of(index), .code = stub});
    if (has_trace) {
      const guest::Statement work{.line = 1,
                                  .grow = static_cast<std::int32_t>(16 * below(4)),
                                  .call = one_in(2) ? "helper" : ""};
      const guest::Statement leave{.exit = one_in(2) ? guest::Exit::resume : guest::Exit::ret};
      program_.functions.push_back(
          {.name = trace, .code = guest::Stub{.parent = name_of(index), .body = {work, leave}}});
    }
  }

  std::mt19937 random_;
  bool with_traces_;
  guest::Program program_;
};

} // namespace

guest::Program random_program(std::uint32_t seed, bool with_traces) {
  return ProgramMaker(seed, with_traces).make();
}

guest::Program random_fiber_program(std::uint32_t seed) {
  guest::Program program = random_program(seed, false);
  for (guest::Function& function : program.functions) {
    auto& stub = std::get<guest::Stub>(function.code);
    stub.frame.frame_pointer = false;
    for (guest::Statement& statement : stub.body) {
      statement.allocate = 0;
      statement.grow = std::min(statement.grow, 4096);
    }
  }
  const auto body = [&](std::size_t index) -> auto& {
    return std::get<guest::Stub>(program.functions[index].code).body;
  };
  body(0)[1].call = "START";
  body(0).insert(body(0).begin() + 2, {.call = "SWITCH"});
  body(2).insert(body(2).begin() + 1, {.call = "SWITCH"});
  // Only the fiber's first call may lead to its one switch.
  for (const std::size_t index : {0, 1}) {
    for (guest::Statement& statement : body(index)) {
      statement.destination = statement.destination.empty() ? "" : "helper";
    }
  }
  const guest::FrameShape all{.saves = 99, .floating_saves = 99};
  program.functions.push_back(
      {.name = "START",
       .code = guest::Stub{.frame = all,
                           .body = {{.exit = guest::Exit::start_fiber, .destination = "F1"}}}});
  program.functions.push_back(
      {.name = "SWITCH",
       .code = guest::Stub{.frame = all, .body = {{.exit = guest::Exit::switch_stacks}}}});
  std::get<guest::Register>(program.actions.front()).objects = {"F0", "F1", "F2", "START",
                                                                "SWITCH"};
  return program;
}

std::uint32_t seed_count(std::uint32_t usual) {
  const char* text = std::getenv("JITRIG_SEEDS");
  const auto wanted = parse_unsigned(text != nullptr ? text : "");
  return std::max(usual, static_cast<std::uint32_t>(wanted.value_or(0)));
}

bool is_drawn(std::string_view name, std::uint32_t share) {
  std::seed_seq seed(name.begin(), name.end());
  return seed_count(0) != 0 || std::mt19937(seed)() % share == 0;
}

} // namespace jitrig::testing
