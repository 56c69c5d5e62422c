#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

#include <nlohmann/json.hpp>

namespace jitrig {
namespace {

using namespace testing;

/// A folder with trace.elf, whose NOBITS code is `sub $8, %rsp; ud2`.
class DumpFolder {
public:
  explicit DumpFolder(const std::string& instructions = "44 0e10") {
    HandmadeElf elf("x86_64", 0x1000, 6);
    elf.functions = {{"trace\x1b", 0, 6}};
    add_debug_frame(elf, {{0x1000, 6, instructions}});
    write_file(file("trace.elf"), elf.build());
  }

  std::filesystem::path file(const std::string& name) const { return folder_.path() / name; }

  ProgramOutput dump(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {jitrig_program(), "dump"});
    return run_program({.arguments = arguments, .directory = folder_.path()});
  }

  nlohmann::json result() const {
    return nlohmann::json::parse(read_text_file(file("report.json"))).at("results").at(0);
  }

private:
  TemporaryDirectory folder_;
};

} // namespace

TEST_CASE("dump prints each part and reports the functions") {
  const DumpFolder folder;
  const ProgramOutput run = folder.dump({"trace.elf", "--json", "report.json"});
  CHECK(run.end.succeeded());
  CHECK_THAT(run.output, contains("   LOC           CFA      ra\n"
                                  "0000000000001000 rsp+8    c-8\n"
                                  "0000000000001004 rsp+16   c-8\n"));
  CHECK_THAT(run.output, contains("DW_CFA_advance_loc: 4 to 0x1004") && !contains("\x1b"));
  CHECK(folder.result().at("status") == "PASS");
  CHECK(folder.result().at("functions").at(0).at("start") == "0x1000");
  CHECK_THAT(folder.dump({"trace.elf", "--rows"}).output,
             contains("rsp+16") && !contains("DW_CFA"));
  CHECK_THAT(folder.dump({"trace.elf", "--at", "0x1005"}).output,
             contains("0x1005: rsp+16 ra=c-8"));
}

TEST_CASE("dump takes code from beside the object or from a flag") {
  const DumpFolder folder("42 0e10");
  CHECK(folder.dump({"trace.elf"}).end.exit_status == 0);
  write_file(folder.file("code"), hex("4883ec08 0f0b"));
  CHECK(folder.dump({"trace.elf", "--code", "code"}).end.exit_status == 1);
  std::filesystem::rename(folder.file("code"), folder.file("trace.text.bin"));
  CHECK(folder.dump({"trace.elf", "--json", "report.json", "--junit", "report.xml"})
            .end.exit_status == 1);
  CHECK(folder.result().at("findings").at(0).at("offsets") == nlohmann::json{2});
  CHECK_THAT(read_text_file(folder.file("report.xml")), contains("row-inside-instruction"));
}

TEST_CASE("dump fails on rows that it cannot print") {
  CHECK(DumpFolder("0b").dump({"trace.elf", "--rows"}).end.exit_status == 1);
}

TEST_CASE("dump refuses absurd sizes and counts under a cap on memory") {
  const auto capped = [](const std::string& arguments) {
    return run_program({.arguments = {"sh", "-c",
                                      "ulimit -v 400000 && exec " +
                                          shell_quote(jitrig_program().string()) + arguments}});
  };
  if (!capped(" --help").end.succeeded()) {
    SKIP_TEST("a sanitizer's shadow memory does not fit under the cap");
  }
  constexpr std::uint64_t absurd = std::uint64_t{1} << 63U;
  const auto [section, cause] = GENERATE_COPY(table<HandmadeSection, std::string>({
      {{.name = ".eh_frame", .size = absurd}, "past the end of the object"},
      {{".eh_frame", hex("ffffffff 0000000000000080")}, "its length is 0x8000000000000000"},
      {{".eh_frame_hdr", hex("01 03 04 03 00000000 0000000000000080")}, "ends in the middle"},
      {{".debug_line", hex("01000000 00000000 0000000000000080 0100000000000000 00"), 0,
        SHF_COMPRESSED},
       "more than the limit"},
  }));
  HandmadeElf elf("x86_64", 0x1000, absurd);
  add_debug_frame(elf, {{0x1000, absurd, "42 0e10"}});
  const DumpFolder folder;
  const Bytes object = elf.add(section).build();
  write_file(folder.file("absurd"), object);
  const std::string limit = std::to_string(4194304 + 2 * object.size());
  const ProgramOutput run = capped(" dump " + shell_quote(folder.file("absurd").string()));
  CHECK(run.end.exit_status == 1);
  CHECK_THAT(run.output,
             contains(cause) && contains("past the limit of " + limit + " decoded bytes"));
}

TEST_CASE("dump refuses bad input with its cause") {
  const DumpFolder folder;
  write_file(folder.file("text"), "hello");
  write_file(folder.file("huge"), "");
  std::filesystem::resize_file(folder.file("huge"), max_object_size + 1);
  const auto [arguments, cause] = GENERATE(table<std::vector<std::string>, std::string>({
      {{"text"}, "text: not ELF"},
      {{"absent"}, "No such file"},
      {{"huge"}, "larger than the limit"},
      {{"trace.elf", "--code", "text"}, "text has 5 bytes, but .text has 6"},
      {{"trace.elf", "--function", "other"}, "no function matches other"},
      {{"trace.elf", "--at", "here"}, "in hex"},
      {{"trace.elf", "--trace", "x"}, "unknown trace letter"},
  }));
  const ProgramOutput run = folder.dump(arguments);
  CHECK(run.end.exit_status == 2);
  CHECK_THAT(run.output + run.errors, contains(cause));
}

} // namespace jitrig
