// What the oracle records of generated code that has no table yet.

#include "harness/oracle/stepper.hpp"
#include "testing/catch.hpp"
#include "testing/fake_thread.hpp"

namespace jitrig {
namespace {

constexpr Address caller = 0x1000;
constexpr Address function = 0x2000;
constexpr Address stack_top = 0x7000'0000;

/// Shows the oracle each instruction. The test does what the instruction would.
class Puppet {
public:
  explicit Puppet(const Bytes& code) {
    oracle_.instances.is_generated = [](Address pc, Memory&) { return pc >= function; };
    thread.write(caller, {0xff, 0xd6, 0xeb, 0xfc}); // call rsi; jmp back
    thread.write(function, code);
    thread["rsp"] = stack_top;
    thread["rbp"] = 0xb0b0;
  }

  void before(Address offset) { stand_at(function + offset); }
  void call() {
    stand_at(caller);
    thread.push(caller + 2);
  }
  void return_from(Address offset) {
    before(offset);
    stand_at(thread.pop());
  }
  void rewrite(const Bytes& code) {
    thread.write(function, code);
    oracle_.instances.verify(*oracle_.instances.at(function), function, thread);
  }
  std::vector<Truth> truths_at(Address offset) const {
    Bytes packed;
    for (const record::PackedObservation& each : journal.all<record::PackedObservation>()) {
      packed.insert(packed.end(), each.bytes.begin(), each.bytes.end());
    }
    std::vector<Truth> truths;
    for (const record::Observation& observation : unpack_observations(packed)) {
      if (observation.spot.offset == offset) {
        truths.push_back(observation.frame->truth);
      }
    }
    return truths;
  }

  testing::FakeThread thread;
  testing::KeptJournal journal;

private:
  void stand_at(Address pc) { stepper_.observe(thread, thread.next = pc); }

  Oracle oracle_{thread.target, journal};
  Stepper stepper_{oracle_};
};

} // namespace

TEST_CASE("a visit is observed only if it breaks what held before, however late it comes") {
  // push rbp; cmovnz rbp, rdx; pop rbp; ret
  Puppet puppet({0x55, 0x48, 0x0f, 0x45, 0xea, 0x5d, 0xc3});
  testing::FakeThread& thread = puppet.thread;
  const auto run = [&](bool overwrites) {
    puppet.call();
    puppet.before(0);
    thread.push(thread["rbp"]);
    puppet.before(1);
    thread["rbp"] += overwrites ? 1 : 0;
    puppet.before(5);
    thread["rbp"] = thread.pop();
    puppet.return_from(6);
  };
  for (int visit = 0; visit < 100; ++visit) {
    run(false);
    thread["rbp"] += 16;
  }
  CHECK(puppet.truths_at(5).size() == 1);
  run(true);
  run(true);
  CHECK(puppet.truths_at(5).size() == 2);
  CHECK(puppet.truths_at(1).size() == 1);
}

TEST_CASE("only a load of the stack pointer leaves a stack, whatever the distance") {
  const Address distance = GENERATE(Address{64}, Address{1} << 28U);
  const bool loads = GENERATE(false, true);
  // sub rsp, rax or mov rsp, rax; nop; ret
  Puppet puppet({0x48, static_cast<std::uint8_t>(loads ? 0x89 : 0x29), 0xc4, 0x90, 0xc3});
  puppet.call();
  puppet.thread["rax"] = loads ? puppet.thread["rsp"] - distance : distance;
  puppet.before(0);
  puppet.thread["rsp"] -= distance;
  puppet.before(3);
  const std::vector<Truth> truths = puppet.truths_at(3);
  REQUIRE(truths.size() == 1);
  CHECK(truths[0].caller_sp == stack_top);
  CHECK(truths[0].is_away() == loads);
}

TEST_CASE("a patch keeps an instance, and other code at its address starts another") {
  Puppet puppet({0xb8, 1, 0, 0, 0, 0xc3}); // mov eax, 1; ret
  const auto run = [&] {
    puppet.call();
    puppet.before(0);
    puppet.return_from(5);
  };
  run();
  puppet.rewrite({0xb8, 2, 0, 0, 0, 0xc3});
  run();
  CHECK(puppet.journal.all<record::Instance>().size() == 1);
  CHECK(puppet.journal.all<record::Patch>().size() == 1);

  puppet.rewrite({0xbb, 7, 7, 7, 7, 0xc3}); // mov ebx, 0x7070707; ret
  run();
  CHECK(puppet.journal.all<record::Instance>().size() == 2);
  CHECK(puppet.journal.all<record::InstanceEnd>().size() == 1);
}

} // namespace jitrig
