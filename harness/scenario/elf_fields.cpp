#include "harness/scenario/elf_fields.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace jitrig::scenario {

namespace {

struct FieldLayout {
  std::string_view name;
  ElfFields::Field narrow;
  ElfFields::Field wide;
};

#define JITRIG_ELF_FIELD(type, name)                                                               \
  FieldLayout {                                                                                    \
    #name, {offsetof(Elf32_##type, name), sizeof(Elf32_##type::name)},                             \
        {offsetof(Elf64_##type, name), sizeof(Elf64_##type::name)},                                \
  }

constexpr std::array field_layouts{
    JITRIG_ELF_FIELD(Ehdr, e_type),      JITRIG_ELF_FIELD(Ehdr, e_machine),
    JITRIG_ELF_FIELD(Ehdr, e_version),   JITRIG_ELF_FIELD(Ehdr, e_entry),
    JITRIG_ELF_FIELD(Ehdr, e_phoff),     JITRIG_ELF_FIELD(Ehdr, e_shoff),
    JITRIG_ELF_FIELD(Ehdr, e_flags),     JITRIG_ELF_FIELD(Ehdr, e_ehsize),
    JITRIG_ELF_FIELD(Ehdr, e_phentsize), JITRIG_ELF_FIELD(Ehdr, e_phnum),
    JITRIG_ELF_FIELD(Ehdr, e_shentsize), JITRIG_ELF_FIELD(Ehdr, e_shnum),
    JITRIG_ELF_FIELD(Ehdr, e_shstrndx),  JITRIG_ELF_FIELD(Shdr, sh_name),
    JITRIG_ELF_FIELD(Shdr, sh_type),     JITRIG_ELF_FIELD(Shdr, sh_flags),
    JITRIG_ELF_FIELD(Shdr, sh_addr),     JITRIG_ELF_FIELD(Shdr, sh_offset),
    JITRIG_ELF_FIELD(Shdr, sh_size),     JITRIG_ELF_FIELD(Shdr, sh_link),
    JITRIG_ELF_FIELD(Shdr, sh_info),     JITRIG_ELF_FIELD(Shdr, sh_addralign),
    JITRIG_ELF_FIELD(Shdr, sh_entsize),  JITRIG_ELF_FIELD(Sym, st_name),
    JITRIG_ELF_FIELD(Sym, st_value),     JITRIG_ELF_FIELD(Sym, st_size),
    JITRIG_ELF_FIELD(Sym, st_info),      JITRIG_ELF_FIELD(Sym, st_other),
    JITRIG_ELF_FIELD(Sym, st_shndx),
};

#undef JITRIG_ELF_FIELD

} // namespace

ElfFields::ElfFields(Bytes& file) : file_(file) {
  is_64_bit_ = get({EI_CLASS, 1}) == ELFCLASS64;
  order_ = get({EI_DATA, 1}) == ELFDATA2MSB ? ByteOrder::big : ByteOrder::little;
}

std::vector<std::string> ElfFields::names(std::string_view prefix) {
  std::vector<std::string> found;
  for (const FieldLayout& layout : field_layouts) {
    if (layout.name.starts_with(prefix)) {
      found.emplace_back(layout.name);
    }
  }
  return found;
}

ElfFields::Field ElfFields::locate(std::uint64_t base, std::string_view name) const {
  const auto found = std::ranges::find(field_layouts, name, &FieldLayout::name);
  if (found == field_layouts.end()) {
    throw std::invalid_argument(fmt::format("ELF has no field '{}'", name));
  }
  const Field field = is_64_bit_ ? found->wide : found->narrow;
  return {base + field.offset, field.size};
}

ElfFields::Field ElfFields::section(std::size_t index, std::string_view name) const {
  return locate(get(header("e_shoff")) +
                    index * (is_64_bit_ ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr)),
                name);
}

ElfFields::Field ElfFields::symbol(std::size_t index, std::string_view name) const {
  return locate(get(section(symbol_table(), "sh_offset")) +
                    index * (is_64_bit_ ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)),
                name);
}

std::span<std::uint8_t> ElfFields::bytes(std::uint64_t offset, std::uint64_t size) const {
  if (offset > file_.size() || size > file_.size() - offset) {
    throw std::invalid_argument(
        fmt::format("offset {} is outside the object, which has {} bytes", offset, file_.size()));
  }
  return std::span(file_).subspan(offset, size);
}

std::uint64_t ElfFields::get(Field field) const {
  return load_unsigned(bytes(field.offset, field.size), order_);
}

void ElfFields::set(Field field, std::uint64_t value) {
  store_unsigned(bytes(field.offset, field.size), value, order_);
}

std::string ElfFields::string_at(std::size_t table, std::uint64_t offset) const {
  std::string text;
  for (std::uint64_t at = get(section(table, "sh_offset")) + offset; get({at, 1}) != 0; ++at) {
    text += static_cast<char>(get({at, 1}));
  }
  return text;
}

std::string ElfFields::section_name(std::size_t index) const {
  return string_at(get(header("e_shstrndx")), get(section(index, "sh_name")));
}

std::optional<std::size_t> ElfFields::find_section(std::string_view name) const {
  for (std::size_t i = 1; i < section_count(); ++i) {
    if (section_name(i) == name) {
      return i;
    }
  }
  return std::nullopt;
}

std::size_t ElfFields::symbol_table() const {
  for (std::size_t i = 1; i < section_count(); ++i) {
    if (get(section(i, "sh_type")) == SHT_SYMTAB) {
      return i;
    }
  }
  throw std::invalid_argument("the object has no symbol table");
}

std::size_t ElfFields::symbol_count() const {
  const std::uint64_t size = get(section(symbol_table(), "sh_size"));
  return size / (is_64_bit_ ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
}

std::string ElfFields::symbol_name(std::size_t index) const {
  return string_at(get(section(symbol_table(), "sh_link")), get(symbol(index, "st_name")));
}

} // namespace jitrig::scenario
