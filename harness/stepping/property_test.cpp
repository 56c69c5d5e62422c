#include "testing/catch.hpp"
#include "testing/oracle/random_program.hpp"
#include "testing/oracle/recording.hpp"

namespace jitrig {

TEST_CASE("random stubs are clean at every instruction on every target", "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const std::optional<EngineKind> engine = testing::quickest_engine(*target);
  if (!engine) {
    SKIP_TEST("no engine runs " + target->abi.name);
  }
  const std::uint32_t seeds = testing::seed_count(*engine == EngineKind::unicorn ? 25 : 5);
  for (std::uint32_t seed = 1; seed <= seeds; ++seed) {
    INFO(target->abi.name << " seed " << seed);
    const guest::Guest guest = guest::build_guest(testing::random_program(seed), *target);
    const Result result = testing::watch_guest(guest, *engine);
    CHECK(result.program->exit_status == 0);
    CHECK(testing::describe_findings(result) == "");
    // Only _start, which has no caller, and the high words of MIPS o32's doubles may go unchecked.
    const bool splits_doubles = target->abi.name == "mips" || target->abi.name == "mipsel";
    for (const std::string& sentence : result.unchecked) {
      INFO(sentence);
      CHECK((sentence.starts_with("_start: it is the outermost frame") ||
             (splits_doubles && sentence.ends_with("engines do not read are not checked"))));
    }
    const auto first = std::ranges::find(result.functions, "F0", &FunctionReport::name);
    REQUIRE(first != result.functions.end());
    CHECK(first->instructions > 0);
    CHECK(first->instructions + first->unchecked_offsets.size() ==
          guest.find_function("F0")->instruction_offsets.size());
  }
}

} // namespace jitrig
