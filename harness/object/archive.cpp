#include "harness/object/archive.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/object/elf_image.hpp"

#include <ar.h>
#include <fmt/core.h>
#include <libelf.h>

#include <cstring>

namespace jitrig {

bool has_archive_magic(ByteView bytes) {
  return bytes.size() >= SARMAG && std::memcmp(bytes.data(), ARMAG, SARMAG) == 0;
}

void for_each_member(ByteView archive,
                     const std::function<void(const std::string&, ByteView)>& visit) {
  using Handle = std::unique_ptr<Elf, int (*)(Elf*)>;
  const Handle whole(open_in_memory(archive), elf_end);
  std::uint64_t end = SARMAG;
  for (Elf_Cmd command = ELF_C_READ_MMAP; command != ELF_C_NULL;) {
    const Handle member(elf_begin(-1, command, whole.get()), elf_end);
    const Elf_Arhdr* header = member ? elf_getarhdr(member.get()) : nullptr;
    if (header == nullptr) {
      break;
    }
    const auto start = static_cast<std::uint64_t>(elf_getbase(member.get()));
    const ByteView bytes = clipped(archive, start, static_cast<std::uint64_t>(header->ar_size));
    end = start + bytes.size();
    if (header->ar_name[0] != '/') { // Those are its index and its table of names.
      visit(header->ar_name, bytes);
    }
    command = elf_next(member.get());
  }
  if (end + 1 < archive.size()) {
    throw Error(fmt::format("the archive is damaged at offset {:#x}", end));
  }
}

} // namespace jitrig
