#include "harness/object/object_file.hpp"
#include "testing/catch.hpp"
#include "testing/handmade_elf.hpp"

namespace jitrig {

TEST_CASE("of sections that share a name or an address the first is found") {
  testing::HandmadeElf elf("x86_64", 0x1000, 16);
  elf.add({"twin", testing::hex("a0a1a2a3"), 0x2002, SHF_ALLOC});
  elf.add({"twin", testing::hex("b0b1b2b3b4b5b6b7"), 0x2000, SHF_ALLOC});
  elf.add({"inner", testing::hex("c0"), 0x2003, SHF_ALLOC});
  elf.add({"not loaded", testing::hex("d0"), 0x3000});
  const ObjectFile object(elf.build());

  CHECK(object.find_section("twin") == &object.sections().at(2));
  CHECK(object.find_section("twi") == nullptr);
  CHECK(object.find_section("zzz") == nullptr);
  std::string bytes;
  for (Address address = 0x1fff; address <= 0x2008; ++address) {
    bytes += to_hex(object.bytes_at({address, address + 1}));
  }
  CHECK(bytes == "b0b1a0a1a2a3b6b7");
  CHECK(object.section_at(0x2003) == &object.sections().at(2));
  CHECK(object.section_at(0x3000) == nullptr);
  CHECK(object.has_code_at(0x100f));
  CHECK_FALSE(object.has_code_at(0x1010));
}

} // namespace jitrig
