#include "harness/relay/packing.hpp"

#include "targets/target.hpp"
#include "testing/catch.hpp"

namespace jitrig {
namespace {

record::Observation observation_with_stack(Id id, std::size_t size, Id instance = 1) {
  record::Observation observation{
      .id = id,
      .spot = {.instance = instance},
      .registers = TargetRegisters(17),
      .frame = std::make_shared<record::Observation::Frame>(
          record::Observation::Frame{.stack = {{0x7000, Bytes(size, 0xa5)}}}),
      .knowledge = std::make_shared<Knowledge>(Knowledge{.waived = id})};
  observation.registers[3] = id << 40U;
  return observation;
}

TEST_CASE("packed observations come back whole, however their instances and processes take turns") {
  constexpr std::array<std::size_t, 8> sizes{500, 500, 3, 900, 0, 500, 501, 500};
  std::array packers{ObservationPacker(1), ObservationPacker(2)};
  std::array<Bytes, 2> packed;
  std::array<std::vector<record::Observation>, 2> given;
  for (Id id = 0; id < 40; ++id) {
    const std::size_t which = id % 7 / 5;
    given.at(which).push_back(observation_with_stack(id, sizes.at(id % sizes.size()), which + 1));
    if (std::vector<record::Observation>& own = given.at(which); id % 4 != 0 && own.size() > 1) {
      own.back().frame = own.at(own.size() - 2).frame;
    }
    std::ranges::copy(packers.at(id % 3 / 2).pack(given.at(which).back()).bytes,
                      std::back_inserter(packed.at(which)));
  }
  for (const std::size_t which : {0U, 1U}) {
    const auto back = unpack_observations(find_target("x86_64")->abi, packed.at(which));
    CHECK(std::ranges::equal(back, given.at(which), [](const auto& one, const auto& other) {
      return one.id == other.id && one.registers == other.registers && *one.frame == *other.frame &&
             *one.knowledge == *other.knowledge;
    }));
  }
}

TEST_CASE("an observation that is like the one before takes little room") {
  ObservationPacker packer(1);
  const std::size_t first = packer.pack(observation_with_stack(1, 500)).bytes.size();
  CHECK(first > 500);
  CHECK(packer.pack(observation_with_stack(2, 500)).bytes.size() < first / 4);
}

TEST_CASE("a packed observation that is cut short is an error") {
  const Bytes packed = ObservationPacker(1).pack(observation_with_stack(1, 40)).bytes;
  for (std::size_t size = 1; size < packed.size(); ++size) {
    CHECK_THROWS_AS(unpack_observations(find_target("x86_64")->abi, ByteView(packed).first(size)),
                    Error);
  }
}

} // namespace
} // namespace jitrig
