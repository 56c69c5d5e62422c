#include "harness/engine/engine_testing.hpp"
#include "harness/engine/signals.hpp"
#include "harness/engine/watch.hpp"

#include <thread>

namespace jitrig::testing {
namespace {

/// Counts the second scratch register down from `rounds`. Returns an address in the loop.
Address add_countdown(TinyProgram& program, std::uint64_t rounds) {
  Assembler& code = program.code();
  code.load_constant(program.scratch(1), rounds);
  const Label again = code.new_label();
  code.bind(again);
  const Address body = program.mark();
  code.add_constant(program.scratch(1), program.scratch(1), -1);
  code.branch_unless_zero(program.scratch(1), again);
  return body;
}

TEST_CASE("the observer sees each execution once however often the guest stops") {
  on_every_rig([](const Rig& rig) {
    TinyProgram program(rig.target);
    const Address body = add_countdown(program, 3);
    program.exit_with(42);
    const LaunchOptions options{.program = program.write()};

    Recorder undisturbed;
    auto engine = rig.start(options);
    engine->set_observer(&undisturbed);
    CHECK(undisturbed.addresses == std::vector{TinyProgram::origin | rig.abi().mode_bits});
    CHECK(exit_status_of(engine->resume({})) == 42);
    CHECK(undisturbed.visits(body | rig.abi().mode_bits) == 3);

    Recorder disturbed;
    engine = rig.start(options);
    engine->set_observer(&disturbed);
    for (std::uint64_t left = 3; left > 1; --left) {
      REQUIRE(run_to(*engine, body).reason == Stop::Reason::breakpoint);
      CHECK(engine->pc() == (body | rig.abi().mode_bits));
      CHECK(disturbed.addresses.back() == engine->pc());
      CHECK(value_of(*engine, program.scratch(1)) == left);
    }
    while (engine->resume({.single_step = true}).reason == Stop::Reason::stepped) {
      CHECK(disturbed.addresses.back() == engine->pc());
    }
    CHECK(exit_status_of(engine->last_stop()) == 42);
    CHECK(disturbed.addresses == undisturbed.addresses);
  });
}

TEST_CASE("a sleeping observer wakes only at wake points") {
  on_every_rig([](const Rig& rig) {
    TinyProgram program(rig.target);
    const Address body = add_countdown(program, 2);
    add_countdown(program, 100'000);
    program.exit_with(0);
    Recorder recorder;
    recorder.pace = Pace::until_wake_point;
    const auto engine = rig.start(program);
    engine->set_observer(&recorder);
    engine->add_wake_point(body);
    engine->add_wake_point(body);
    engine->remove_wake_point(body);
    CHECK(exit_status_of(engine->resume({})) == 0);
    const Address mode = rig.abi().mode_bits;
    CHECK(recorder.addresses == std::vector{TinyProgram::origin | mode, body | mode, body | mode});
  });
}

TEST_CASE("a wake point that has run under watch still wakes the observer") {
  class Drowsy : public Recorder {
  public:
    Pace on_instruction(Machine& machine, Address pc) override {
      Recorder::on_instruction(machine, pc);
      return visits(pc) < 3 ? Pace::every_instruction : Pace::until_wake_point;
    }
  };
  on_every_rig([](const Rig& rig) {
    TinyProgram program(rig.target);
    const Address body = add_countdown(program, 10);
    program.exit_with(0);
    Drowsy recorder;
    const auto engine = rig.start(program);
    engine->set_observer(&recorder);
    engine->add_wake_point(body);
    CHECK(exit_status_of(engine->resume({})) == 0);
    REQUIRE(recorder.visits(body | rig.abi().mode_bits) == 10);
    CHECK(std::ranges::count(std::span(recorder.addresses).last(8), body | rig.abi().mode_bits) ==
          8);
  });
}

TEST_CASE("the guest sees what is written to its registers and memory") {
  on_every_rig([](const Rig& rig) {
    const Abi& abi = rig.abi();
    TinyProgram program(rig.target);
    program.mark();
    const Address pause = program.mark();
    program.exit_with(1);
    const Address detour = program.mark();
    program.code().load_word(program.scratch(0), {program.scratch(1), 0});
    program.code().system_call(rig.target.kernel.exit_group, {});
    const auto engine = rig.start(program);
    run_to(*engine, pause);

    Bytes word;
    append_unsigned(word, 77, abi.address_size, abi.byte_order);
    CHECK(engine->write(TinyProgram::data_address, word));
    CHECK(engine->read_unsigned(TinyProgram::data_address, word.size(), abi.byte_order) == 77U);
    CHECK_FALSE(engine->write(8, word));
    CHECK_FALSE(engine->read_unsigned(8, 1, abi.byte_order));
    CHECK_FALSE(engine->read_unsigned(~Address{0} - 2, 8, abi.byte_order));
    engine->set_register(abi.slot_of(program.scratch(1)), TinyProgram::data_address);
    engine->set_pc(detour | abi.mode_bits);
    CHECK(exit_status_of(engine->resume({})) == 77);
  });
}

TEST_CASE("a fault is a signal stop at the instruction and then kills the guest") {
  on_every_rig([](const Rig& rig) {
    const int signal = GENERATE(remote_signal::illegal_instruction, remote_signal::segmentation);
    TinyProgram program(rig.target);
    program.code().load_constant(program.scratch(0), 16);
    const Address culprit = program.code().here() | rig.abi().mode_bits;
    if (signal == remote_signal::segmentation) {
      program.code().load_word(program.scratch(0), {program.scratch(0), 0});
    } else {
      program.code().illegal_instruction();
    }
    Recorder recorder;
    const auto engine = rig.start(program);
    engine->set_observer(&recorder);
    const Stop fault = engine->resume({});
    CHECK(fault.reason == Stop::Reason::signal);
    CHECK(fault.signal == signal);
    CHECK(recorder.visits(culprit) == 1);
    const Stop end = engine->resume({.signal = fault.signal});
    CHECK(end.reason == Stop::Reason::killed);
    CHECK(end.signal == signal);
    CHECK(recorder.signals.size() == 1);
  });
}

TEST_CASE("an endless loop can be interrupted and meets the instruction limit") {
  on_every_rig([](const Rig& rig) {
    TinyProgram program(rig.target);
    const Label again = program.code().new_label();
    program.code().bind(again);
    program.code().branch(again);
    const std::filesystem::path path = program.write();

    auto engine = rig.start({.program = path});
    {
      const std::jthread user([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        engine->interrupt();
      });
      CHECK(engine->resume({}).reason == Stop::Reason::interrupted);
    }
    CHECK(engine->resume({.single_step = true}).reason == Stop::Reason::stepped);

    Recorder recorder;
    engine = rig.start({.program = path, .instruction_limit = 20});
    engine->set_observer(&recorder);
    CHECK_THROWS_AS(engine->resume({}), InstructionLimit);
    CHECK(recorder.addresses.size() == 21);
  });
}

TEST_CASE("code that the guest rewrites runs anew and is reported") {
  on_every_rig([](const Rig& rig) {
    const Abi& abi = rig.abi();
    constexpr Address place = TinyProgram::origin + 0x1000;
    TinyProgram program(rig.target);
    const auto function_returning = [&](std::uint64_t value) {
      const auto function = rig.target.assembler(place);
      function->prologue({});
      function->load_constant(program.scratch(0), value);
      function->leave_and_return();
      return function->finish().bytes;
    };
    const Bytes second = function_returning(9);
    program.place(place, function_returning(5));
    program.place(TinyProgram::data_address, second);

    Assembler& code = program.code();
    code.call(place | abi.mode_bits);
    code.load_constant(program.scratch(1), TinyProgram::data_address);
    code.load_constant(program.scratch(2), place);
    for (std::int32_t offset = 0; offset < std::ssize(second); offset += abi.address_size) {
      code.load_word(program.scratch(0), {program.scratch(1), offset});
      code.store_word(program.scratch(0), {program.scratch(2), offset});
    }
    code.call(place | abi.mode_bits);
    code.system_call(rig.target.kernel.exit_group, {});

    Recorder recorder;
    const auto engine = rig.start(program);
    engine->set_observer(&recorder);
    CHECK(exit_status_of(engine->resume({})) == 9);
    REQUIRE(recorder.changes.size() == 1);
    CHECK(recorder.changes[0].overlaps({place, place + second.size()}));
  });
}

TEST_CASE("the memory map names the program and holds the stack") {
  on_every_rig([](const Rig& rig) {
    TinyProgram program(rig.target);
    program.exit_with(0);
    const std::filesystem::path path = program.write();
    const auto engine = rig.start({.program = path});
    const std::vector<Mapping> map = engine->memory_map();
    const auto mapping_of = [&](Address address) {
      const auto found = std::ranges::find_if(
          map, [&](const Mapping& mapping) { return mapping.range.contains(address); });
      REQUIRE(found != map.end());
      return *found;
    };
    const Mapping text = mapping_of(TinyProgram::origin);
    CHECK(text.path == path.string());
    CHECK(text.executable);
    CHECK(TinyProgram::origin - text.range.begin + text.file_offset == 0x1000);
    CHECK(mapping_of(*value_of(*engine, rig.abi().stack_pointer) + rig.abi().stack_bias).writable);
    for (const Mapping& mapping : map) {
      CHECK((mapping.path.empty() || mapping.path == path.string()));
    }
    CHECK_FALSE(engine->auxiliary_vector().empty());
  });
}

TEST_CASE("a system call is one step in QEMU and unsupported in Unicorn") {
  on_every_rig([](const Rig& rig) {
    TinyProgram program(rig.target);
    program.code().system_call(rig.target.kernel.getpid, {});
    program.exit_with(0);
    const Address end = program.code().here();
    Recorder recorder;
    const auto engine = rig.start(program);
    engine->set_observer(&recorder);
    if (rig.runs == Runs::in_unicorn) {
      CHECK_THROWS_AS(engine->resume({}), Unsupported);
      return;
    }
    std::vector<Address> expected;
    const auto decoder = rig.target.decoder();
    for (Address pc = engine->pc(); pc < end;) {
      expected.push_back(pc);
      pc += decode_at(*decoder, rig.abi(), *engine, pc)->size;
    }
    CHECK(exit_status_of(engine->resume({})) == 0);
    REQUIRE(recorder.addresses.size() > 2);
    // What follows the exit does not run.
    expected.resize(std::min(expected.size(), recorder.addresses.size()));
    CHECK(recorder.addresses == expected);
  });
}

TEST_CASE("a program that cannot run is refused with its name") {
  const auto is_first = [](const Rig& rig) { return &rig.target == all_targets().front(); };
  on_rigs(is_first, [](const Rig& rig) {
    const TemporaryDirectory directory;
    const std::filesystem::path path = directory.path() / "program";
    CHECK_THROWS_WITH(rig.start({.program = path}), contains("cannot read " + path.string()));
    write_file(path, "#!/bin/sh\n", FileMode::executable);
    CHECK_THROWS_WITH(rig.start({.program = path}), contains("is not an ELF program"));
    TinyProgram foreign(*all_targets().back());
    CHECK_THROWS_WITH(rig.start(foreign), contains("is not a program for " + rig.abi().name));
  });
}

} // namespace
} // namespace jitrig::testing
