#include "harness/code/sources/jitdump.hpp"
#include "harness/code/sources/perf_map.hpp"

// The input is read as each kind of file, in two parts as a growing one is.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace jitrig;
  const ByteView bytes(data, size);
  const Abi& abi = *all_abis()[size % all_abis().size()];
  Jitdump jitdump(abi, "jitdump", [](const SourceFault&) {});
  PerfMap map(abi, "map", [](const SourceFault&) {});
  for (PerfFile* file : std::array<PerfFile*, 2>{&jitdump, &map}) {
    file->read(bytes.first(size / 2), false);
    for (const Publication& publication : file->read(bytes.subspan(file->offset()), true)) {
      const std::shared_ptr<CodeUnit> unit = make_unit(abi, publication);
      unit->claimed_ranges();
      unit->object.lines();
    }
  }
  return 0;
}
