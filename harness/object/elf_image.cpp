#include "harness/object/elf_image.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/object/range_index.hpp"
#include "harness/object/tables/search_table.hpp"
#include "harness/support/text.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/format.h>
#include <gelf.h>

#include <cstring>

namespace jitrig {
namespace {

/// Sections that share the file's bytes many times over would make every pass quadratic.
constexpr std::uint64_t max_section_reuse = 4;

[[noreturn]] void throw_libelf_error(std::string_view what) {
  throw Error(fmt::format("cannot read the {}: {}", what, elf_errmsg(-1)));
}

void check_identification(ByteView file) {
  if (file.size() > max_object_size) {
    throw Error(fmt::format("the object is larger than the limit of {} bytes", max_object_size));
  }
  if (!has_elf_magic(file)) {
    throw Error(file.empty() ? "not ELF: it is empty"
                             : fmt::format("not ELF: it starts with the bytes {}, not 7f454c46",
                                           to_hex(clipped(file, 0, SELFMAG))));
  }
  if (file.size() < sizeof(Elf32_Ehdr) ||
      (file[EI_CLASS] == ELFCLASS64 && file.size() < sizeof(Elf64_Ehdr))) {
    throw Error(
        fmt::format("truncated: {} cannot hold an ELF header", counted(file.size(), "byte")));
  }
}

void check_table_fits(ByteView file, std::string_view what, std::uint64_t offset,
                      std::uint64_t size) {
  if (clipped(file, offset, size).size() != size) {
    throw Error(
        fmt::format("truncated: the {} take {} bytes at offset {:#x}, but the object has {}", what,
                    size, offset, file.size()));
  }
}

const Abi& identify_abi(const GElf_Ehdr& header, ByteOrder order) {
  const std::uint8_t size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
  if (const Abi* abi = find_abi(header.e_machine, size, order, header.e_entry)) {
    return *abi;
  }
  const ByteOrder other = order == ByteOrder::big ? ByteOrder::little : ByteOrder::big;
  const Abi* abi = find_abi(header.e_machine, size, other, header.e_entry);
  // A debug object in the wrong order is a fault to report; a program is for another target.
  if (abi == nullptr || (elf_facts(*abi).is_bi_endian && header.e_entry != 0)) {
    throw UnknownMachine(fmt::format("no target is {}-bit {}-endian with ELF machine {}", size * 8,
                                     order == ByteOrder::big ? "big" : "little", header.e_machine));
  }
  return *abi;
}

/// Code cannot share its bytes with the headers or with another section.
void mark_borrowed_code(ElfImage& image, const GElf_Ehdr& header) {
  struct Extent {
    AddressRange range;
    ObjectSection* section;
  };
  std::vector<Extent> extents{
      {{0, header.e_ehsize}, nullptr},
      {range_from(header.e_shoff, image.sections.size() * header.e_shentsize), nullptr}};
  for (ObjectSection& section : image.sections) {
    if (!section.bytes.empty()) {
      extents.push_back(
          {range_from(section.bytes.data() - image.file.data(), section.bytes.size()), &section});
    }
  }
  std::ranges::sort(extents, {}, [](const Extent& extent) { return extent.range.begin; });
  Address reach = 0;
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const auto [range, section] = extents[i];
    const bool shared =
        range.begin < reach || (i + 1 < extents.size() && extents[i + 1].range.begin < range.end);
    if (shared && section != nullptr && section->is_code()) {
      section->bytes = {};
      section->bytes_missing = true;
    }
    reach = std::max(reach, range.end);
  }
}

/// A compiler's object has every section at address 0. Give each its own, the code first.
void place_sections(ElfImage& image) {
  const auto is_placed = [](const ObjectSection& section) { return section.declared_address != 0; };
  const auto relocates = [&](const ObjectSection& table) {
    return is_relocation_table(image, table);
  };
  if (std::ranges::any_of(image.sections, is_placed) ||
      std::ranges::none_of(image.sections, relocates)) {
    return;
  }
  Address next = 0;
  for (const bool code : {true, false}) {
    for (ObjectSection& section : image.sections) {
      if (section.is_allocated() && section.is_code() == code) {
        const std::uint64_t size = section.range.size();
        section.range = range_from(next + image.bias, size);
        next = align_up(next + size, 16);
      }
    }
  }
}

ObjectSection read_section(const ElfImage& image, const GElf_Shdr& header, ByteView names) {
  ObjectSection section{.name = name_at(names, header.sh_name),
                        .type = header.sh_type,
                        .flags = header.sh_flags,
                        .declared_address = header.sh_addr,
                        .link = header.sh_link,
                        .info = header.sh_info};
  const Address address =
      section.is_code() ? image.abi->without_mode(header.sh_addr) : header.sh_addr;
  section.range = range_from(image.abi->wrap(address + image.bias), header.sh_size);
  if (header.sh_type != SHT_NOBITS && header.sh_type != SHT_NULL) {
    const ByteView bytes = clipped(image.file, header.sh_offset, header.sh_size);
    section.bytes_missing = bytes.size() != header.sh_size;
    section.bytes = section.bytes_missing ? ByteView{} : bytes;
  }
  return section;
}

void read_sections(ElfImage& image, Elf* elf, const GElf_Ehdr& file_header) {
  const std::size_t entry_size = gelf_fsize(elf, ELF_T_SHDR, 1, EV_CURRENT);
  check_table_fits(image.file, "section headers", file_header.e_shoff,
                   entry_size * file_header.e_shnum);
  std::size_t count = 0;
  std::size_t names_index = 0;
  if (elf_getshdrnum(elf, &count) != 0 || elf_getshdrstrndx(elf, &names_index) != 0) {
    throw_libelf_error("section headers");
  }
  const auto header_of = [&](std::size_t index) {
    GElf_Shdr header{};
    if (gelf_getshdr(elf_getscn(elf, index), &header) == nullptr) {
      throw_libelf_error(fmt::format("header of section {}", index));
    }
    return header;
  };
  if (count == 0) {
    return;
  }
  const GElf_Shdr names = header_of(names_index);
  std::uint64_t total = 0;
  image.sections.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    image.sections.push_back(
        read_section(image, header_of(index), clipped(image.file, names.sh_offset, names.sh_size)));
    total += image.sections.back().bytes.size();
  }
  if (total > max_section_reuse * image.file.size()) {
    throw Error(fmt::format("the sections overlap: they claim {} bytes of an object that has {}",
                            total, image.file.size()));
  }
  check_table_fits(image.file, "section headers", file_header.e_shoff, entry_size * count);
  image.section_headers = file_header.e_shoff;
  image.own_sections = count;
  mark_borrowed_code(image, file_header);
  place_sections(image);
}

void imply_section(ElfImage& image, std::string_view name, Address address, ByteView bytes,
                   std::uint64_t flags = 0) {
  image.sections.push_back({.name = name,
                            .type = SHT_PROGBITS,
                            .flags = flags | SHF_ALLOC,
                            .range = range_from(address, bytes.size()),
                            .declared_address = address - image.bias,
                            .bytes = bytes});
}

/// Without section headers, only .eh_frame_hdr says where .eh_frame is.
void imply_eh_frame(ElfImage& image) {
  const ObjectSection* header = image.find_section(".eh_frame_hdr");
  if (header == nullptr) {
    return;
  }
  try {
    const Address address = read_search_table(*image.abi, image.order, *header).eh_frame;
    ByteReader reader(image.bytes_at({address, ~Address{0}}), image.order);
    while (reader.remaining() >= 4) {
      const std::uint64_t length = reader.unit_length().length;
      if (length == 0) {
        break;
      }
      reader.take(std::min(length, reader.remaining()));
    }
    imply_section(image, ".eh_frame", address, reader.since(0));
  } catch (const MalformedData&) {
    return; // Lint reads the header again, and reports this.
  }
}

void read_segments(ElfImage& image, Elf* elf, const GElf_Ehdr& file_header) {
  check_table_fits(image.file, "program headers", file_header.e_phoff,
                   gelf_fsize(elf, ELF_T_PHDR, file_header.e_phnum, EV_CURRENT));
  image.program_headers =
      range_from(file_header.e_phoff, std::uint64_t{file_header.e_phnum} * file_header.e_phentsize);
  image.program_header_count = file_header.e_phnum;
  const bool imply = image.sections.empty();
  bool wants_exidx = imply && elf_facts(*image.abi).has_exidx;
  for (int index = 0; index < file_header.e_phnum; ++index) {
    GElf_Phdr header{};
    if (gelf_getphdr(elf, index, &header) == nullptr) {
      throw_libelf_error("program headers");
    }
    const AddressRange range =
        range_from(image.abi->wrap(header.p_vaddr + image.bias), header.p_memsz);
    const ByteView bytes = clipped(image.file, header.p_offset, header.p_filesz);
    const bool executable = (header.p_flags & PF_X) != 0;
    if (header.p_type == PT_LOAD) {
      image.segments.push_back({range, header.p_offset, bytes, (header.p_flags & PF_W) != 0,
                                executable, bytes.size() != header.p_filesz});
      if (imply && executable) {
        imply_section(image, ".text", range.begin, bytes, SHF_EXECINSTR);
      }
    } else if (header.p_type == PT_INTERP) {
      image.interpreter = name_at(bytes, 0);
    } else if (imply && header.p_type == PT_GNU_EH_FRAME) {
      imply_section(image, ".eh_frame_hdr", range.begin, bytes);
    } else if (wants_exidx && header.p_type == PT_ARM_EXIDX) {
      wants_exidx = false;
      imply_section(image, ".ARM.exidx", range.begin, bytes);
    }
  }
  if (imply) {
    image.index = index_sections(image);
    imply_eh_frame(image);
  }
}

} // namespace

Elf* open_in_memory(ByteView file) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  return elf_memory(const_cast<char*>(reinterpret_cast<const char*>(file.data())), file.size());
}

bool has_elf_magic(ByteView bytes) {
  return bytes.size() >= SELFMAG && std::memcmp(bytes.data(), ELFMAG, SELFMAG) == 0;
}

std::string_view name_at(ByteView table, std::uint64_t offset) {
  return string_at(clipped(table, offset, max_name_length), 0);
}

bool ObjectSection::is_allocated() const { return (flags & SHF_ALLOC) != 0; }

// Debuggers take a JIT's .text for code even when it lacks the flag.
bool ObjectSection::is_code() const { return (flags & SHF_EXECINSTR) != 0 || name == ".text"; }

ElfHandle::ElfHandle(ByteView file) : elf_(open_in_memory(file), elf_end) {
  if (!elf_ || elf_kind(elf_.get()) != ELF_K_ELF) {
    throw Error("the ELF header has an invalid class, byte order, version or section count");
  }
}

const ObjectSection* ElfImage::find_section(std::string_view name) const {
  const auto name_of = [&](std::uint32_t number) { return sections[number].name; };
  const auto found = std::ranges::lower_bound(index.by_name, name, {}, name_of);
  return found != index.by_name.end() && name_of(*found) == name ? &sections[*found] : nullptr;
}

ByteView ElfImage::bytes_at(AddressRange range) const {
  const RangeIndex::Piece* piece = index.by_address.find(range.begin);
  if (piece == nullptr) {
    return {};
  }
  const auto part = [&](const auto& holder) {
    return clipped(holder.bytes, range.begin - holder.range.begin, range.size());
  };
  return piece->item < sections.size() ? part(sections[piece->item])
                                       : part(segments[piece->item - sections.size()]);
}

ElfImage read_elf_image(ByteView file, Address bias) {
  check_identification(file);
  const ElfHandle elf(file);
  GElf_Ehdr header{};
  if (gelf_getehdr(elf.get(), &header) == nullptr) {
    throw_libelf_error("ELF header");
  }
  const ByteOrder order =
      header.e_ident[EI_DATA] == ELFDATA2MSB ? ByteOrder::big : ByteOrder::little;
  ElfImage image{.file = file,
                 .abi = &identify_abi(header, order),
                 .order = order,
                 .type = header.e_type,
                 .entry = header.e_entry + bias,
                 .bias = bias};
  if (header.e_shoff != 0) {
    read_sections(image, elf.get(), header);
  }
  if (header.e_phoff != 0) {
    read_segments(image, elf.get(), header);
  }
  image.index = index_sections(image);
  prepare_unwind_sections(image);
  return image;
}

} // namespace jitrig
