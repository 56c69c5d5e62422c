// Holds jitrig's idea of which objects GDB can use to GDB itself.

#include "testing/oracle/random_program.hpp"
#include "testing/oracle/shell.hpp"

#include <elf.h>

#include <regex>

namespace jitrig {
namespace {

struct ElfField {
  std::size_t offset;
  std::size_t size;
};

/// Those of the ELF header, and of each section's header but the first.
std::vector<ElfField> header_fields(ByteView object) {
  std::vector<ElfField> fields{{4, 1},  {5, 1},  {6, 1},  {7, 1},  {16, 2}, {18, 2},
                               {20, 4}, {40, 8}, {48, 4}, {58, 2}, {60, 2}, {62, 2}};
  const std::size_t headers = load_unsigned(object.subspan(40, 8), ByteOrder::little);
  for (std::size_t index = 1; index < object[60]; ++index) {
    for (const ElfField field : {ElfField{0, 4},
                                 {4, 4},
                                 {8, 8},
                                 {16, 8},
                                 {24, 8},
                                 {32, 8},
                                 {40, 4},
                                 {44, 4},
                                 {48, 8},
                                 {56, 8}}) {
      fields.push_back({headers + index * sizeof(Elf64_Shdr) + field.offset, field.size});
    }
  }
  return fields;
}

} // namespace

TEST_CASE("an object with one changed field passes only if the real GDB can use it") {
  const testing::Shell shell;
  shell.build_with_library("$SOURCES/publisher.c -o jit");
  const auto ask_gdb = [&](const std::string& change) {
    return shell
        .run("gdb-multiarch -nx -batch -ex 'b leaf' -ex r -ex bt -ex up "
             "-ex 'info symbol $pc' --args ./jit 0 " +
             change)
        .output;
  };
  const std::regex backtrace("#1 .* stub .*\n#2 .* guarded");
  if (!std::regex_search(ask_gdb(""), backtrace)) {
    SKIP_TEST("GDB cannot trace a process here");
  }
  shell.must("./jit -1 > object");
  const Bytes object = read_file(shell.folder() / "object");
  const std::size_t stride = testing::seed_count(1) == 1 ? 11 : 1;
  std::size_t count = 0;
  std::size_t refused = 0;
  for (const auto [offset, size] : header_fields(object)) {
    const std::uint64_t old =
        load_unsigned(ByteView(object).subspan(offset, size), ByteOrder::little);
    for (const std::uint64_t value :
         {std::uint64_t{0}, old + 1, std::uint64_t{size == 1 ? 200U : 5000U}}) {
      if (value == old || count++ % stride != 0) {
        continue;
      }
      const std::string change = fmt::format("{} {} {}", offset, size, value);
      const ProgramOutput checked = shell.run("jitrig check -- ./jit 0 " + change);
      INFO(change << '\n' << checked.errors);
      const std::string shown = ask_gdb(change);
      const bool crosses = std::regex_search(shown, backtrace);
      const bool is_whole = crosses && shown.find("stub + 3 in section") != std::string::npos;
      refused += crosses ? 0 : 1;
      CHECK((crosses || !checked.end.succeeded()));
      CHECK((!is_whole || checked.errors.find("debugger-refuses") == std::string::npos));
    }
  }
  fmt::print("{} objects, of which GDB cannot use {}\n", count / stride, refused);
  CHECK(refused != 0);
}

} // namespace jitrig
