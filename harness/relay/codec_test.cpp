#include "harness/relay/codec.hpp"
#include "harness/support/error.hpp"
#include "testing/catch.hpp"

namespace jitrig {

TEST_CASE("records cross whole, and one that is cut short is an error") {
  const Abi& abi = find_target("x86_64")->abi;
  const std::array sent{record::Patch{7, 1, {{0x10, {1, 2}}, {0x40, {3}}}},
                        record::Patch{8, 2, {}}};
  MessageWriter writer;
  Bytes bytes;
  for (const record::Patch& patch : sent) {
    writer.append(Record(patch), bytes);
  }

  MessageReader reader;
  ByteView rest = bytes;
  for (const record::Patch& patch : sent) {
    const auto read = std::get<record::Patch>(std::get<Record>(reader.read(rest, abi)));
    CHECK(read.instance == patch.instance);
    CHECK(read.changes == patch.changes);
  }
  CHECK(rest.empty());

  for (std::size_t size = 1; size < bytes.size() / 2; ++size) {
    ByteView part = ByteView(bytes).first(size);
    CHECK_THROWS_AS(reader.read(part, abi), Error);
  }
}

TEST_CASE("settings reach the plugin as they were given") {
  const CheckSettings read = decode_settings(encode_settings(
      {.visit_limit = 5, .sysroot = "a\nroot", .qemu_variables = {"QEMU_CPU=max", ""}}));
  CHECK(read.visit_limit == 5);
  CHECK(read.sysroot == "a\nroot");
  CHECK(read.qemu_variables == std::vector<std::string>{"QEMU_CPU=max", ""});
}

} // namespace jitrig
