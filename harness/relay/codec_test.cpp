#include "harness/relay/codec.hpp"
#include "harness/support/error.hpp"
#include "testing/catch.hpp"

namespace jitrig {

TEST_CASE("observations cross whole, and one that is cut short is an error") {
  const Abi& abi = find_target("x86_64")->abi;
  using Frame = record::Observation::Frame;
  const auto observe = [&](Id id, Address caller_sp) {
    const Truth truth{.kind = Truth::Kind::called,
                      .caller_sp = caller_sp,
                      .entry = TargetRegisters(abi.registers.size())};
    record::Observation observation{
        .id = id,
        .spot = {.instance = 7, .offset = id, .view = View::from_callee},
        .registers = TargetRegisters(abi.registers.size()),
        .frame = std::make_shared<Frame>(Frame{1, truth, {{caller_sp - 2, {1, 2}}}}),
        .knowledge = std::make_shared<Knowledge>()};
    observation.registers[3] = ~id;
    return observation;
  };
  const std::array sent{observe(1, 0x8000), observe(2, 0x8000), observe(3, 0x9000)};
  MessageWriter writer;
  Bytes bytes;
  for (const record::Observation& observation : sent) {
    writer.append(Record(observation), bytes);
  }

  MessageReader reader;
  ByteView rest = bytes;
  for (const record::Observation& observation : sent) {
    const auto read = std::get<record::Observation>(std::get<Record>(reader.read(rest, abi)));
    CHECK(read.spot.offset == observation.spot.offset);
    CHECK(read.registers == observation.registers);
    CHECK(*read.frame == *observation.frame);
  }
  CHECK(rest.empty());

  for (std::size_t size = 1; size < bytes.size() / 4; ++size) {
    ByteView part = ByteView(bytes).first(size);
    CHECK_THROWS_AS(reader.read(part, abi), Error);
  }
}

TEST_CASE("settings reach the plugin as they were given") {
  const CheckSettings read = decode_settings(encode_settings(
      {.visit_limit = 5, .sysroot = "a\nroot", .qemu_variables = {"QEMU_CPU=max", ""}}));
  CHECK(read.visit_limit == 5);
  CHECK(read.sysroot == "a\nroot");
  CHECK(read.qemu_variables == std::vector<std::string>{"QEMU_CPU=max", ""});
}

} // namespace jitrig
