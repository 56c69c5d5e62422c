#include "harness/scenario/scenario.hpp"
#include "harness/support/error.hpp"

// Reads a scenario, and checks it for one target. A mistake may throw `Error` and nothing else.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace jitrig;
  try {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    for (const Scenario& scenario : parse_scenarios(text, "fuzz.toml")) {
      scenario.plan_for(*all_targets()[size % all_targets().size()]);
    }
  } catch (const Error&) {
    return 0;
  } catch (const Unsupported&) {
    return 0;
  }
  return 0;
}
