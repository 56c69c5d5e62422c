#pragma once

// Objects for the tests of the unwinders, from bytes written by hand and from LLVM's tools.

#include "harness/object/bytes_at_address.hpp"
#include "harness/support/process.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/unwinders.hpp"
#include "targets/target.hpp"
#include "testing/handmade_elf.hpp"
#include "testing/paths.hpp"

#include <filesystem>
#include <set>

namespace jitrig::testing {

/// A CIE or an FDE: `body` after its length.
inline Bytes frame_entry(const Bytes& body, ByteOrder order = ByteOrder::little) {
  Bytes entry;
  append_unsigned(entry, body.size(), 4, order);
  entry.insert(entry.end(), body.begin(), body.end());
  return entry;
}

inline Bytes concatenated(std::initializer_list<Bytes> parts) {
  Bytes whole;
  for (const Bytes& part : parts) {
    whole.insert(whole.end(), part.begin(), part.end());
  }
  return whole;
}

struct HandmadeFde {
  Address begin = 0;
  std::uint64_t size = 0;
  std::string instructions{}; ///< In hex.
};

/// Adds a .debug_frame whose CIE has a code alignment of 1, a data alignment of minus an address's
/// size, and the instructions `initial`. The default suits x86_64.
inline void add_debug_frame(HandmadeElf& elf, const std::vector<HandmadeFde>& fdes,
                            const std::string& initial = "0c0708 9001") {
  const std::size_t word = elf.abi->address_size;
  Bytes header = hex("ffffffff 01 00 01");
  elf.put(header, {{0x80 - word, 1}, {elf.abi->return_column, 1}});
  Bytes section = frame_entry(concatenated({header, hex(initial)}), elf.order);
  for (const HandmadeFde& fde : fdes) {
    Bytes fields;
    elf.put(fields, {{0, 4}, {fde.begin, word}, {fde.size, word}});
    section = concatenated(
        {section, frame_entry(concatenated({fields, hex(fde.instructions)}), elf.order)});
  }
  elf.add({".debug_frame", section});
}

/// The row in readelf's notation, or the detail of the stop.
inline std::string row_text(const ObjectFile& object, const FrameAddress& pc,
                            UnwinderKind kind = UnwinderKind::cfi) {
  BytesAtAddress nothing;
  const auto found = make_unwinder({.kind = kind}, object)->find_row(pc, nothing);
  const Row* row = std::get_if<Row>(&found);
  return row != nullptr ? notation(object.abi(), *row) : std::get<UnwindStop>(found).detail;
}

inline std::string row_at(const ObjectFile& object, Address address) {
  return row_text(object, InterruptedPc{address});
}

/// What a tool writes to the file after `-o`, given `source` as a file with the name `name`.
/// Nothing when the tool is not installed.
inline std::optional<Bytes> output_of(std::vector<std::string> command, const std::string& name,
                                      const std::string& source) {
  if (!find_program({command.front()})) {
    return std::nullopt;
  }
  const TemporaryDirectory folder;
  write_file(folder.path() / name, source);
  command.insert(command.end(), {name, "-o", "output"});
  const ProgramOutput run = run_program({.arguments = command, .directory = folder.path()});
  if (!run.end.succeeded()) {
    throw Error(run.errors);
  }
  return read_file(folder.path() / "output");
}

inline std::optional<Bytes> assemble_with_llvm_mc(const std::string& triple,
                                                  const std::string& source) {
  return output_of({"llvm-mc-19", "--filetype=obj", "--triple=" + triple}, "source.s", source);
}

/// Debian's cross libc.so.6 of each target that has one installed.
inline std::vector<std::filesystem::path> cross_libcs() {
  std::set<std::filesystem::path> paths;
  for (const Target* target : all_targets()) {
    const std::string& triple = target->toolchain.debian_triple;
    const std::filesystem::path path = "/usr/" + triple + "/lib/libc.so.6";
    if (!triple.empty() && std::filesystem::exists(path)) {
      paths.insert(path);
    }
  }
  return {paths.begin(), paths.end()};
}

/// The folder of objects that real JITs registered, which a clone may lack.
inline std::filesystem::path captured_objects() { return source_directory() / "../shared/objects"; }

} // namespace jitrig::testing
