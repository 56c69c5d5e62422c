#include "harness/object/tables/cfi_table.hpp"

#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

namespace jitrig {
namespace {

using namespace testing;

/// Code at 0x1000, .eh_frame at 0x2000 and .got at 0x3000, which holds the address 0x1010.
ObjectFile with_eh_frame(const std::string& cie, const std::string& fde, Address bias = 0) {
  const Bytes first = frame_entry(hex("00000000" + cie));
  Bytes pointer;
  append_unsigned(pointer, first.size() + 4, 4, ByteOrder::little);
  HandmadeElf elf("x86_64", 0x1000, 0x100);
  elf.add({".eh_frame", concatenated({first, frame_entry(concatenated({pointer, hex(fde)}))}),
           0x2000, SHF_ALLOC});
  elf.add({".got", hex("1010000000000000"), 0x3000, SHF_ALLOC});
  return ObjectFile(elf.build(), bias);
}

/// The FDE's address field is then at 0x201e.
std::string cie_with_encoding(const std::string& encoding) {
  return "01 7a5200 01 78 10 01" + encoding + "0c0708 9001";
}

} // namespace

TEST_CASE("every pointer encoding gives the FDE's range") {
  const auto [encoding, fields] = GENERATE(table<std::string, std::string>({
      {"00", "1010000000000000 2000000000000000"},      // absptr
      {"01", "9020 20"},                                // uleb128
      {"02", "1010 2000"},                              // udata2
      {"03", "10100000 20000000"},                      // udata4
      {"04", "1010000000000000 2000000000000000"},      // udata8
      {"18", "f2efffffffffffff 2000000000000000"},      // pcrel signed: 0x1010 - 0x201e
      {"19", "f25f 20"},                                // pcrel sleb128
      {"1a", "f2ef 2000"},                              // pcrel sdata2
      {"1b", "f2efffff 20000000"},                      // pcrel sdata4
      {"1c", "f2efffffffffffff 2000000000000000"},      // pcrel sdata8
      {"23", "10000000 20000000"},                      // textrel udata4
      {"3b", "10e0ffff 20000000"},                      // datarel sdata4
      {"50", "eeee 1010000000000000 2000000000000000"}, // aligned
      {"9b", "e20f0000 20000000"},                      // indirect pcrel sdata4
  }));
  const Address bias = GENERATE(0, 0x500000);
  CAPTURE(encoding, bias);
  const ObjectFile object = with_eh_frame(cie_with_encoding(encoding), fields + "00 0e10", bias);
  CHECK(object.fde_ranges() == std::vector<AddressRange>{{bias + 0x1010, bias + 0x1030}});
  CHECK(row_at(object, bias + 0x102f) == "rsp+16 ra=c-8");
}

TEST_CASE("an indirect address outside the object comes from the process") {
  const ObjectFile object = with_eh_frame(cie_with_encoding("83"), "00900000 20000000 00");
  CHECK(object.cfi().unresolved_fdes() == 1);
  BytesAtAddress memory(0x9000, hex("4010000000000000"));
  const auto found = make_unwinder({}, object)->find_row(InterruptedPc{0x1040}, memory);
  CHECK(std::get<Row>(found).range == AddressRange{0x1040, 0x1060});
}

TEST_CASE("augmentations give the personality and the LSDA and mark signal frames") {
  // "zPLRSB": an indirect absolute personality, and an LSDA relative to the function.
  const ObjectFile object = with_eh_frame("01 7a504c52534200 01 78 10 07 8300300000 43 03 0c0708",
                                          "10100000 20000000 04 40000000 0e18");
  const Fde& fde = object.cfi().fdes().at(0);
  CHECK(fde.cie->personality->address == 0x3000);
  CHECK(fde.cie->personality->is_indirect);
  CHECK(fde.cie->signal_frame);
  CHECK(fde.lsda == 0x1050);
  CHECK(row_at(object, 0x1010) == "rsp+24");
}

TEST_CASE("debug_frame is read in each version and format and byte order") {
  const auto [target, section, expected] = GENERATE(table<std::string, std::string, std::string>({
      // Version 1 has a byte for the return column, and version 3 a LEB128.
      {"i386", "0e000000 ffffffff 01 00 01 7c 88 0c0404 8801 0c000000 00000000 00100000 10000000",
       "esp+4 eip=c-4"},
      {"i386", "0f000000 ffffffff 03 00 01 7c 8800 0c0404 8801 0c000000 00000000 00100000 10000000",
       "esp+4 ra=c-4"},
      // Version 4, with addresses of 4 bytes after a segment of 2.
      {"x86_64",
       "10000000 ffffffff 04 00 04 02 01 78 10 0c0708 9001 0e000000 00000000 eeee 00100000 "
       "10000000",
       "rsp+8 ra=c-8"},
      {"mips", "0000000e ffffffff 01 00 04 7c 1f 0c1d10 9f01 0000000c 00000000 00001000 00000010",
       "sp+16 ra=c-4"},
      // 64-bit DWARF, with the FDE before its CIE.
      {"s390x",
       "ffffffff 0000000000000018 0000000000000024 0000000000001000 0000000000000010"
       "ffffffff 0000000000000013 ffffffffffffffff 03 00 01 78 0e 0c0fa001 8e06",
       "r15+160 ra=c-48"},
  }));
  CAPTURE(section);
  const ObjectFile object(
      HandmadeElf(target, 0x1000, 0x10).add({".debug_frame", hex(section)}).build());
  CHECK(object.cfi().problems().empty());
  CHECK(row_at(object, 0x100f) == expected);
  CHECK(row_at(object, 0x1010) == "no FDE covers 0x1010");
}

TEST_CASE("eh_frame is read in 64-bit DWARF and past a terminator") {
  const Bytes section =
      hex("00000000"
          "ffffffff 1200000000000000 0000000000000000 01 00 01 78 10 0c0708 9001"
          "ffffffff 1800000000000000 2a00000000000000 0010000000000000 1000000000000000");
  const ObjectFile object(HandmadeElf("x86_64", 0x1000, 0x10).add({".eh_frame", section}).build());
  CHECK(row_at(object, 0x1000) == "rsp+8 ra=c-8");
}

TEST_CASE("an entry that cannot be read is named with its cause") {
  const auto [cie, fde, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"02 00 01 78 10", "", "its version is 2"},
      {"01 7800 01 78 10", "", "augmentation \"x\" is unknown"},
      {"04 00 03 00 01 78 10", "", "address size is 3"},
      {"03 00 01 78 808004", "", "register 65536 is beyond the limit"},
      {"01 00 01 78 10" + std::string(2 * max_cie_size, '0'), "", "larger than the limit"},
      {cie_with_encoding("07"), "00000000", "encoding 0x07 is unknown"},
      {cie_with_encoding("03"), "1010", "ends in the middle"},
  }));
  const ObjectFile object = with_eh_frame(cie, fde);
  REQUIRE(object.cfi().problems().size() == 1);
  CHECK_THAT(object.cfi().problems()[0], contains(cause) && contains(".eh_frame+0x"));
  CHECK_THAT(row_at(object, 0x1010), contains(cause));
}

TEST_CASE("a return address is looked up one byte back and an interrupted pc is not") {
  HandmadeElf elf("x86_64", 0x1000, 0x20);
  add_debug_frame(elf, {{0x1000, 0x10, "0e20"}, {0x1010, 0x10, ""}});
  const ObjectFile object(elf.build());
  CHECK(row_text(object, ReturnAddress{0x1010}) == "rsp+32 ra=c-8");
  CHECK(row_text(object, InterruptedPc{0x1010}) == "rsp+8 ra=c-8");

  HandmadeElf thumb("thumb", 0x1000, 0x20);
  add_debug_frame(thumb, {{0x1000, 0x10, "0e08"}, {0x1010, 0x10, ""}}, "0c0d00");
  CHECK(row_text(ObjectFile(thumb.build()), ReturnAddress{0x1011}) == "sp+8");
}

TEST_CASE("a row ends where an FDE within its own begins") {
  HandmadeElf elf("x86_64", 0x1000, 0x40);
  add_debug_frame(elf, {{0x1000, 0x40, ""}, {0x1010, 0x10, "0e20"}});
  const auto unwinder = make_unwinder({}, ObjectFile(elf.build()));
  BytesAtAddress memory;
  for (const AddressRange range :
       {AddressRange{0x1000, 0x1010}, {0x1010, 0x1020}, {0x1020, 0x1040}}) {
    CHECK(std::get<Row>(unwinder->find_row(InterruptedPc{range.begin}, memory)).range == range);
  }
}

} // namespace jitrig
