#include "harness/stepping/guest_perf_files.hpp"

#include "emitters/guest/guest.hpp"
#include "harness/code/sources/jitdump.hpp"
#include "harness/code/sources/perf_map.hpp"

namespace jitrig {

std::vector<Address> GuestPerfFiles::on_file_loaded(const CodeUnit& file) {
  std::vector<Address> hooks;
  for (const std::string_view name : {guest::write_jitdump_name, guest::write_perf_map_name}) {
    if (const std::optional<ObjectSymbol> symbol = file.object.find_symbol(name)) {
      hooks.push_back(hook_address(file.object, *symbol));
      write_jitdump_ = name == guest::write_jitdump_name ? hooks.back() : write_jitdump_;
      oracle_.instances.expect_records(name == guest::write_jitdump_name ? Origin::jitdump
                                                                         : Origin::perf_map);
    }
  }
  return hooks;
}

void GuestPerfFiles::on_hook(Address hook, Machine& machine) {
  const Abi& abi = oracle_.abi;
  const auto word = [&, words = argument_of(abi, 0, machine)](Address index) {
    return machine.read_unsigned(words + index * abi.address_size, abi.address_size, abi.byte_order)
        .value_or(0);
  };
  const Bytes file = read_readable(machine, range_from(word(0), word(1)));
  Scribe& scribe = oracle_.scribe;
  if (hook == write_jitdump_) {
    const Id id = scribe.new_id();
    const std::size_t whole = Jitdump(abi, "", {}).skip(file);
    scribe.write(record::JitdumpPart{id, scribe.process(), current_time(), 0, file});
    scribe.write(record::JitdumpPart{
        id, scribe.process(), current_time(), whole,
        Bytes(file.begin() + static_cast<std::ptrdiff_t>(whole), file.end()), true});
  } else {
    PerfMap map(abi, "the perf map", oracle_.fault_reporter());
    scribe.note_map_lines(map.read(file, true), machine);
  }
}

} // namespace jitrig
