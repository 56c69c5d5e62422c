#include "harness/oracle/packing.hpp"

#include "harness/support/error.hpp"
#include "targets/target.hpp"
#include "testing/catch.hpp"

namespace jitrig {
namespace {

const Abi& abi_of_sample() { return find_target("x86_64")->abi; }

/// Each part depends on `id`, but the frame only on `stack_size`.
record::Observation sample(Id id, std::size_t stack_size, Id instance = 1) {
  record::Observation observation;
  observation.id = id;
  observation.spot = {instance, 3 * id, id % 2 == 0 ? View::interrupted : View::from_callee};
  observation.is_first = id % 3 == 0;
  observation.registers = TargetRegisters(abi_of_sample().registers.size());
  observation.registers[3] = id << 58U;
  observation.registers.known = id;
  Knowledge knowledge{.waived = id};
  knowledge.provenance.start(0b1010, static_cast<Slot>(id % 16));
  for (Id home = 0; home < id % 4; ++home) {
    knowledge.provenance.add_home({0x7000 + 8 * home, 8, 3});
  }
  observation.knowledge = std::make_shared<Knowledge>(knowledge);
  observation.frame = std::make_shared<record::Observation::Frame>(record::Observation::Frame{
      .activation = stack_size,
      .truth = {.kind = Truth::Kind::called,
                .caller_sp = 0x7000 + stack_size,
                .entry = TargetRegisters(abi_of_sample().registers.size()),
                .outer = {1, 2, ~Address{0}}},
      .stack = {{0x100, {1, 2, 3}}, {0x7000, Bytes(stack_size, 0xa5)}}});
  return observation;
}

Bytes pack(ObservationPacker& packer, const record::Observation& observation) {
  const record::Observation::Frame& frame = *observation.frame;
  PieceMemory memory(frame.stack);
  const std::array parts{frame.stack[0].range(), frame.stack[1].range()};
  return packer
      .pack({observation, observation.registers.unpack(), *observation.knowledge, frame.activation,
             frame.truth, parts, memory})
      .bytes;
}

bool are_same(const record::Observation& one, const record::Observation& other) {
  const auto facts = [](const record::Observation& it) {
    return std::tie(it.id, it.spot.instance, it.spot.offset, it.spot.view, it.is_first,
                    it.registers, *it.knowledge, it.frame->activation, it.frame->truth,
                    it.frame->stack);
  };
  return facts(one) == facts(other);
}

TEST_CASE("packed observations come back whole, however their instances and processes take turns") {
  constexpr std::array<std::size_t, 8> sizes{500, 500, 3, 900, 0, 500, 501, 500};
  std::array packers{ObservationPacker(abi_of_sample(), 1), ObservationPacker(abi_of_sample(), 2)};
  std::array<Bytes, 2> packed;
  std::array<std::vector<record::Observation>, 2> given;
  for (Id id = 0; id < 80; ++id) {
    const std::size_t which = id % 7 / 5;
    given.at(which).push_back(sample(id, sizes.at(id % sizes.size()), which + 1));
    std::ranges::copy(pack(packers.at(id % 3 / 2), given.at(which).back()),
                      std::back_inserter(packed.at(which)));
  }
  for (const std::size_t which : {0U, 1U}) {
    CHECK(std::ranges::equal(unpack_observations(packed.at(which)), given.at(which), are_same));
  }
}

TEST_CASE("an observation that is like the one before takes little room") {
  ObservationPacker packer(abi_of_sample(), 1);
  const std::size_t first = pack(packer, sample(4, 500)).size();
  CHECK(first > 500);
  CHECK(pack(packer, sample(8, 500)).size() < first / 8);
}

TEST_CASE("a packed observation that is cut short, or claims to be huge, is an error") {
  ObservationPacker packer(abi_of_sample(), 1);
  const Bytes packed = pack(packer, sample(1, 40));
  for (std::size_t size = 1; size < packed.size(); ++size) {
    CHECK_THROWS_AS(unpack_observations(ByteView(packed).first(size)), Error);
  }
  CHECK_THROWS_AS(unpack_observations(Bytes{2, 0xff, 0xff, 0xff, 0x7f, 1, 0, 0}), Error);
  // The tenth word is the mask of the registers, and the next is their count.
  CHECK_THROWS_AS(unpack_observations(Bytes{2, 11, 0xff, 0xff, 0xff, 0x7f, 0, 0}), Error);
}

} // namespace
} // namespace jitrig
