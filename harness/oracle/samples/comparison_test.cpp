#include "harness/oracle/samples/comparison.hpp"
#include "testing/catch.hpp"

namespace jitrig {
namespace {

constexpr Address walk_stub = 0x900;

/// Stopped at 0x100, under calls of five bytes that return to 0x205, 0x305, 0x405 and 0x505. The
/// last two frames are the C runtime's.
Sample five_frames() {
  Sample sample{
      .frames = {{.pc = 0x100, .named_by = {0xf8, 0x108}}}, .required = 3, .is_whole = true};
  for (const Address call : {0x200, 0x300, 0x400, 0x500}) {
    sample.frames.push_back({.pc = call + 5, .named_by = {call, call + 6}});
  }
  return sample;
}

} // namespace

TEST_CASE("a walk is held to the true callers, past its handler's own frames") {
  using enum Reading::Outcome;
  using Walk = std::vector<Address>;
  const auto [walk, outcome, level] = GENERATE(table<Walk, Reading::Outcome, std::uint32_t>({
      {{0x800, walk_stub, 0x100, 0x205, 0x305, 0x405, 0x505, 0}, agrees, 0},
      {{0x800, walk_stub, 0x205, 0x305}, agrees, 0},        // Without the interrupted one
      {{0x100, 0x204, 0x304, 0x777}, agrees, 0},            // Back in the call; lost in the runtime
      {{0x100, walk_stub, 0x100, 0x205, 0x305}, agrees, 0}, // The handler runs the same code
      {{}, lost_caller, 0},
      {{0x800, walk_stub}, lost_caller, 0},
      {{0x100, 0x305, 0x405}, lost_caller, 0},
      {{0x100, 0x205}, lost_caller, 1},
      {{0x100, 0x205, 0x777, 0x305}, extra_caller, 1},
      {{0x100, 0x205, 0x305, 0x405, 0x505, 0x777}, extra_caller, 4},
      {{walk_stub, 0x100, 0x206, 0x305}, wrong_caller, 0},
  }));
  CAPTURE(walk);
  const Reading reading = compare_walk(five_frames(), walk, walk_stub);
  CHECK(reading.outcome == outcome);
  CHECK(reading.level == level);
}

TEST_CASE("a recursion may be interrupted where its caller goes on") {
  Sample sample = five_frames();
  sample.frames[1] = {.pc = 0x100, .named_by = {0xfb, 0x101}};
  for (const std::vector<Address>& walk :
       {std::vector<Address>{walk_stub, 0x100, 0x100, 0x305}, {walk_stub, 0x100, 0x305}}) {
    CHECK(compare_walk(sample, walk, walk_stub).outcome == Reading::Outcome::agrees);
  }
}

} // namespace jitrig
