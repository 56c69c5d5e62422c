#include "harness/unwind/cfi/row_bookmarks.hpp"

#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

constexpr Address long_fde_start = 0x1000;
constexpr std::uint64_t long_fde_rows = 3000;

/// Row N is one byte long, and has its CFA at rsp + N % 100. Its first row saves rbx and remembers
/// that, and the second forgets rbx. `tail` comes after the last.
ObjectFile with_long_fde(const std::string& tail) {
  std::string instructions = "8302 0e00 0a 41 c3";
  for (std::uint64_t row = 1; row < long_fde_rows; ++row) {
    instructions += fmt::format("0e{:02x} 41", row % 100);
  }
  testing::HandmadeElf elf("x86_64", long_fde_start, 0x10000);
  testing::add_debug_frame(elf, {{long_fde_start, 0x10000, instructions + tail}});
  return ObjectFile(elf.build());
}

} // namespace

TEST_CASE("each row of a long FDE is found after a few others and in any order") {
  const ObjectFile object = with_long_fde("");
  RowBookmarks bookmarks;
  for (std::uint64_t step = 0; step < long_fde_rows; ++step) {
    const std::uint64_t row = step * 1237 % long_fde_rows;
    RowBuilder builder = bookmarks.resume_before(object.cfi().fdes().at(0), long_fde_start + row);
    int rows_built = 0;
    do {
      REQUIRE(builder.next());
      ++rows_built;
    } while (!builder.row().range.contains(long_fde_start + row));
    REQUIRE(builder.row().cfa.offset == static_cast<std::int64_t>(row % 100));
    REQUIRE(rows_built < 50);
  }
}

TEST_CASE("a state that is remembered early in a long FDE is restored late") {
  CHECK(testing::row_at(with_long_fde("0b"), long_fde_start + long_fde_rows - 1) ==
        "rsp+99 ra=c-8");
  CHECK(testing::row_at(with_long_fde("0b"), long_fde_start + long_fde_rows) ==
        "rsp+0 rbx=c-16 ra=c-8");
}

TEST_CASE("a fault late in a long FDE spoils only the rows after it") {
  const ObjectFile object = with_long_fde("0b 0b");
  CHECK(testing::row_at(object, long_fde_start + long_fde_rows - 1) == "rsp+99 ra=c-8");
  CHECK_THAT(testing::row_at(object, long_fde_start + long_fde_rows),
             testing::contains("no remembered state"));
}

} // namespace jitrig
