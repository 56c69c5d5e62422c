#include "emitters/library/perf_records.hpp"
#include "harness/code/sources/jitdump.hpp"
#include "harness/code/sources/perf_map.hpp"
#include "targets/target.hpp"
#include "testing/catch.hpp"

namespace jitrig {
namespace {

/// The names that a reader finds when the file is first seen cut at `cut`.
std::string names_in(PerfFile& reader, ByteView file, std::size_t cut) {
  std::string names;
  for (const bool is_all : {false, true}) {
    for (const Publication& publication :
         reader.read(file.first(is_all ? file.size() : cut).subspan(reader.offset()), is_all)) {
      names += publication.name + ';';
    }
  }
  return names;
}

} // namespace

TEST_CASE("perf's files read the same wherever a write ends") {
  const Abi& abi = find_target("x86_64")->abi;
  Bytes jitdump = emit::jitdump_header(abi, {});
  for (const char* name : {"one", "and two"}) {
    REQUIRE_FALSE(emit::append_jitdump_records(abi, {.name = name, .address = 0x1000, .size = 1},
                                               Bytes{0xc3}, "", {}, jitdump.size(), jitdump));
  }
  const std::string text = "1000 1 one\n2000 1 and two\n";
  const Bytes map(text.begin(), text.end());
  const auto refuse = [](const SourceFault& fault) { FAIL(fault.message); };
  for (std::size_t cut = 0; cut <= jitdump.size(); ++cut) {
    INFO(cut);
    Jitdump dump_reader(abi, "the jitdump", refuse);
    CHECK(names_in(dump_reader, jitdump, cut) == "one;and two;");
    PerfMap map_reader(abi, "the map", refuse);
    CHECK(names_in(map_reader, map, cut % map.size()) == "one;and two;");
  }
}

} // namespace jitrig
