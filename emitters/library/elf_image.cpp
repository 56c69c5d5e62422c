#include "emitters/library/elf_image.hpp"

#include "emitters/library/byte_writer.hpp"

#include <array>

namespace jitrig::emit {
namespace {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct SectionHeader {
  std::uint64_t name = 0;
  std::uint32_t type = 0;
  std::uint64_t flags = 0;
  Address address = 0;
  Extent extent{};
  std::uint64_t link = 0;
  std::uint64_t info = 0;
  std::uint64_t alignment = 1;
  std::uint64_t entry_size = 0;
};

struct ProgramHeader {
  ElfSegment segment{};
  Extent extent{};
};

/// They follow the image's own sections, in this order.
constexpr std::array<std::string_view, 3> table_names{".symtab", ".strtab", ".shstrtab"};

/// The file holds its header, the program headers, the sections, the three tables and the section
/// headers. Everything is placed first, so that it can be written in one pass.
class ElfWriter {
public:
  ElfWriter(const Abi& abi, const ElfImage& image)
      : abi_(abi), image_(image), is_64_(abi.address_size == 8) {
    place_sections();
    place_tables();
  }

  [[gnu::flatten]] void write(Bytes& file) const {
    ByteWriter out(abi_, file, headers_offset_ + (headers_.size() + 1) * section_header_size());
    write_file_header(out);
    for (const ProgramHeader& header : segments_) {
      write_program_header(out, header);
    }
    for (std::size_t i = 0; i < image_.sections.size(); ++i) {
      out.zeros(headers_[i].extent.offset - out.size());
      out.bytes(image_.sections[i].contents);
    }
    write_tables(out);
    out.zeros(headers_offset_ - out.size() + section_header_size());
    for (const SectionHeader& header : headers_) {
      write_section_header(out, header);
    }
  }

private:
  std::size_t file_header_size() const { return is_64_ ? 64 : 52; }
  std::size_t program_header_size() const { return is_64_ ? 56 : 32; }
  std::size_t section_header_size() const { return is_64_ ? 64 : 40; }
  std::size_t symbol_size() const { return is_64_ ? 24 : 16; }

  Extent place(std::uint64_t size, std::uint64_t alignment) {
    const std::uint64_t offset = alignment > 1 ? align_up(end_, alignment) : end_;
    end_ = offset + size;
    return {offset, size};
  }

  std::uint64_t place_name(std::string_view name) {
    const std::uint64_t offset = section_names_size_;
    section_names_size_ += name.size() + 1;
    return offset;
  }

  [[gnu::flatten]] void place_sections() {
    const std::size_t segment_count =
        image_.extra_segments.size() +
        static_cast<std::size_t>(std::ranges::count_if(image_.sections, &ElfSection::is_segment));
    end_ = file_header_size() + segment_count * program_header_size();
    headers_.reserve(image_.sections.size() + table_names.size());
    for (const ElfSection& section : image_.sections) {
      Extent in_file{};
      if (section.is_segment && image_.page_size > 1) {
        end_ += (section.address - end_) % image_.page_size;
        in_file = place(section.contents.size(), 1);
      } else {
        in_file = place(section.contents.size(), section.alignment);
      }
      const std::uint64_t size = section.size.value_or(in_file.size);
      headers_.push_back({.name = place_name(section.name),
                          .type = section.type,
                          .flags = section.flags,
                          .address = section.address,
                          .extent = {in_file.offset, size},
                          .alignment = section.alignment});
      if (section.is_segment) {
        const std::uint32_t rights = elf::pf_r |
                                     ((section.flags & elf::shf_write) != 0 ? elf::pf_w : 0) |
                                     ((section.flags & elf::shf_execinstr) != 0 ? elf::pf_x : 0);
        segments_.push_back({{elf::pt_load, rights, section.address, size}, in_file});
      }
    }
    for (const ElfSegment& segment : image_.extra_segments) {
      segments_.push_back({segment, {segment.address % image_.page_size, 0}});
    }
    sort_segments();
  }

  [[gnu::noinline]] void sort_segments() {
    std::ranges::sort(segments_, {}, [](const ProgramHeader& header) {
      return std::pair(header.segment.type, header.segment.address);
    });
  }

  [[gnu::flatten]] void place_tables() {
    std::uint64_t names_size = 1;
    std::uint64_t first_global = 1;
    for (const ElfSymbol& symbol : image_.symbols) {
      names_size += symbol.name.size() + 1;
      first_global += symbol.is_global ? 0 : 1;
    }
    headers_.push_back(
        {.name = place_name(table_names[0]),
         .type = elf::sht_symtab,
         .extent = place((image_.symbols.size() + 1) * symbol_size(), abi_.address_size),
         .link = headers_.size() + 2,
         .info = first_global,
         .alignment = abi_.address_size,
         .entry_size = symbol_size()});
    headers_.push_back({.name = place_name(table_names[1]),
                        .type = elf::sht_strtab,
                        .extent = place(names_size, 1)});
    headers_.push_back({.name = place_name(table_names[2]),
                        .type = elf::sht_strtab,
                        .extent = place(section_names_size_, 1)});
    headers_offset_ = place(0, abi_.address_size).offset;
  }

  void write_file_header(ByteWriter& out) const {
    out.bytes(std::array<std::uint8_t, 4>{0x7f, 'E', 'L', 'F'});
    out.u8(is_64_ ? 2 : 1);
    out.u8(abi_.byte_order == ByteOrder::little ? 1 : 2);
    out.u8(1); // EI_VERSION
    out.zeros(9);
    out.u16(image_.type);
    out.u16(abi_.elf_machine);
    out.u32(1); // e_version
    out.address(image_.entry);
    out.address(segments_.empty() ? 0 : file_header_size());
    out.address(headers_offset_);
    out.u32(abi_.elf_flags);
    out.u16(file_header_size());
    out.u16(segments_.empty() ? 0 : program_header_size());
    out.u16(segments_.size());
    out.u16(section_header_size());
    out.u16(headers_.size() + 1);
    out.u16(headers_.size()); // .shstrtab is the last.
  }

  void write_program_header(ByteWriter& out, const ProgramHeader& header) const {
    out.u32(header.segment.type);
    if (is_64_) {
      out.u32(header.segment.flags);
    }
    out.address(header.extent.offset);
    out.address(header.segment.address);
    out.address(header.segment.address);
    out.address(header.extent.size);
    out.address(header.segment.memory_size);
    if (!is_64_) {
      out.u32(header.segment.flags);
    }
    out.address(image_.page_size);
  }

  static void write_section_header(ByteWriter& out, const SectionHeader& header) {
    out.u32(header.name);
    out.u32(header.type);
    out.address(header.flags);
    out.address(header.address);
    out.address(header.extent.offset);
    out.address(header.extent.size);
    out.u32(header.link);
    out.u32(header.info);
    out.address(header.alignment);
    out.address(header.entry_size);
  }

  void write_symbol(ByteWriter& out, const ElfSymbol& symbol, std::uint64_t name) const {
    const bool is_relative = image_.type == elf::et_rel && symbol.section != 0 &&
                             symbol.section <= image_.sections.size();
    const Address value =
        symbol.address - (is_relative ? image_.sections[symbol.section - 1U].address : 0);
    out.u32(name);
    if (!is_64_) {
      out.u32(value);
      out.u32(symbol.size);
    }
    out.u8((symbol.is_global ? 0x10U : 0U) | symbol.type);
    out.u8(symbol.other);
    out.u16(symbol.section);
    if (is_64_) {
      out.u64(value);
      out.u64(symbol.size);
    }
  }

  void write_tables(ByteWriter& out) const {
    out.align(abi_.address_size);
    out.zeros(symbol_size());
    for (const bool globals : {false, true}) {
      std::uint64_t name = 1;
      for (const ElfSymbol& symbol : image_.symbols) {
        if (symbol.is_global == globals) {
          write_symbol(out, symbol, name);
        }
        name += symbol.name.size() + 1;
      }
    }
    out.u8(0);
    for (const ElfSymbol& symbol : image_.symbols) {
      out.c_string(symbol.name);
    }
    out.u8(0);
    for (const ElfSection& section : image_.sections) {
      out.c_string(section.name);
    }
    for (const std::string_view name : table_names) {
      out.c_string(name);
    }
  }

  const Abi& abi_;
  const ElfImage& image_;
  bool is_64_;
  std::vector<SectionHeader> headers_;
  std::vector<ProgramHeader> segments_;
  std::uint64_t end_ = 0;
  std::uint64_t section_names_size_ = 1;
  std::uint64_t headers_offset_ = 0;
};

} // namespace

bool ElfSection::holds(Address place) const {
  return (flags & elf::shf_alloc) != 0 && place - address < size.value_or(contents.size());
}

std::uint16_t ElfImage::add(ElfSection section) {
  sections.push_back(std::move(section));
  return static_cast<std::uint16_t>(sections.size());
}

ElfSection* ElfImage::find(std::string_view name) {
  const auto found = std::ranges::find(sections, name, &ElfSection::name);
  return found == sections.end() ? nullptr : &*found;
}

std::uint16_t ElfImage::section_at(Address address, std::size_t among_first) const {
  for (std::size_t i = 0; i < std::min(among_first, sections.size()); ++i) {
    if (sections[i].holds(address)) {
      return static_cast<std::uint16_t>(i + 1);
    }
  }
  return elf::shn_abs;
}

void write_elf(const Abi& abi, const ElfImage& image, Bytes& file) {
  ElfWriter(abi, image).write(file);
}

} // namespace jitrig::emit
