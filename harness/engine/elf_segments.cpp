#include "harness/engine/elf_segments.hpp"

#include "harness/support/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <unistd.h>

namespace jitrig {

std::optional<ElfSegments> read_elf_segments(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    return std::nullopt;
  }
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_READ, nullptr),
                                                elf_end);
  GElf_Ehdr header{};
  if (!elf || gelf_getehdr(elf.get(), &header) == nullptr) {
    return std::nullopt;
  }
  ElfSegments result{
      .machine = header.e_machine,
      .address_size = static_cast<std::uint8_t>(header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4),
      .byte_order = header.e_ident[EI_DATA] == ELFDATA2MSB ? ByteOrder::big : ByteOrder::little,
      .has_fixed_addresses = header.e_type == ET_EXEC,
      .entry = header.e_entry,
      .program_headers = {header.e_phoff,
                          header.e_phoff + std::uint64_t{header.e_phnum} * header.e_phentsize},
      .program_header_count = header.e_phnum};
  for (int index = 0; index < header.e_phnum; ++index) {
    GElf_Phdr part{};
    if (gelf_getphdr(elf.get(), index, &part) == nullptr) {
      return std::nullopt;
    }
    result.has_interpreter |= part.p_type == PT_INTERP;
    if (part.p_type == PT_LOAD && part.p_memsz != 0) {
      result.segments.push_back({.memory = {part.p_vaddr, part.p_vaddr + part.p_memsz},
                                 .file = {part.p_offset, part.p_offset + part.p_filesz},
                                 .writable = (part.p_flags & PF_W) != 0,
                                 .executable = (part.p_flags & PF_X) != 0});
    }
  }
  return result;
}

ElfSegments read_program(const Abi& abi, const std::filesystem::path& program) {
  if (access(program.c_str(), R_OK) != 0) {
    throw_system_error(fmt::format("cannot read {}", program.string()));
  }
  std::optional<ElfSegments> elf = read_elf_segments(program);
  if (!elf || elf->segments.empty()) {
    throw Error(fmt::format("{} is not an ELF program", program.string()));
  }
  if (elf->machine != abi.elf_machine || elf->address_size != abi.address_size ||
      elf->byte_order != abi.byte_order) {
    throw Error(fmt::format("{} is not a program for {}", program.string(), abi.name));
  }
  return std::move(*elf);
}

} // namespace jitrig
