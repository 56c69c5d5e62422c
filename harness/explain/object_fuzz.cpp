#include "testing/object_exercise.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  jitrig::testing::exercise_object({data, size});
  return 0;
}
