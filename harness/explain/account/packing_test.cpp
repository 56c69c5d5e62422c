#include "harness/explain/account/packing.hpp"

#include "targets/target.hpp"
#include "testing/catch.hpp"

namespace jitrig {
namespace {

record::Observation observation_with_stack(Id id, std::size_t size) {
  record::Observation observation{
      .id = id,
      .registers = TargetRegisters(17),
      .frame = std::make_shared<record::Observation::Frame>(
          record::Observation::Frame{.stack = {{0x7000, Bytes(size, 0xa5)}}}),
      .knowledge = std::make_shared<Knowledge>(Knowledge{.waived = id})};
  observation.registers[3] = id << 40U;
  return observation;
}

TEST_CASE("packed observations come back whole, however their instances take turns") {
  constexpr std::array<std::size_t, 8> sizes{500, 500, 3, 900, 0, 500, 501, 500};
  ObservationPacker packer;
  std::array<Bytes, 2> packed;
  std::array<std::vector<record::Observation>, 2> given;
  for (Id id = 0; id < 40; ++id) {
    const std::size_t which = id % 7 / 5;
    given.at(which).push_back(observation_with_stack(id, sizes.at(id % sizes.size())));
    packer.append(given.at(which).back(), packed.at(which));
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
  ObservationPacker packer;
  Bytes packed;
  packer.append(observation_with_stack(1, 500), packed);
  const std::size_t first = packed.size();
  packer.append(observation_with_stack(2, 500), packed);
  CHECK(first > 500);
  CHECK(packed.size() - first < first / 4);
}

} // namespace
} // namespace jitrig
