#include "testing/handmade_elf.hpp"
#include "testing/object_exercise.hpp"

// The input is three index entries, and then .ARM.extab. All lie within reach of small offsets.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace jitrig;
  const std::size_t index_size = std::min<std::size_t>(size, 24);
  testing::HandmadeElf elf("arm", 0x1000, 0x1000);
  elf.add({".ARM.exidx", Bytes(data, data + index_size), 0x1000, SHF_ALLOC});
  elf.add({".ARM.extab", Bytes(data + index_size, data + size), 0x1018, SHF_ALLOC});
  // Addresses are looked up in the order of the sections.
  std::swap(elf.sections[1], elf.sections[3]);
  testing::exercise_object(elf.build());
  return 0;
}
