#include "harness/support/cold_bytes.hpp"

#include "testing/catch.hpp"

#include <numeric>

namespace jitrig {

TEST_CASE("cold bytes come back whole, in any order, before and after they are compressed") {
  const auto numbered = [](std::size_t number) {
    Bytes bytes(number % 100 == 99 ? 90'000 : number * 7 % 900);
    std::iota(bytes.begin(), bytes.end(), static_cast<std::uint8_t>(number));
    return bytes;
  };
  constexpr std::size_t count = 307;
  std::vector<ColdBytes> kept;
  for (std::size_t number = 0; number < count; ++number) {
    REQUIRE(kept.emplace_back(numbered(number)).thaw() == numbered(number));
  }
  for (std::size_t turn = 0; turn < count; ++turn) {
    const std::size_t number = turn * 53 % count;
    REQUIRE(kept[number].thaw() == numbered(number));
    kept[number] = {};
  }
}

} // namespace jitrig
