// Compressed debug sections. libelf before 0.189 knows no zstd, so they are expanded here.

#include "harness/object/byte_reader.hpp"
#include "harness/object/elf_image.hpp"
#include "harness/support/text.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <zlib.h>
#include <zstd.h>

namespace jitrig {

bool ObjectSection::is_compressed() const {
  return (flags & SHF_COMPRESSED) != 0 || name.starts_with(".zdebug_");
}

Bytes decompress(const ElfImage& image, const ObjectSection& section) {
  constexpr std::uint64_t by_zstd = 2;
  const std::size_t word = image.abi->address_size;
  const bool is_gnu = (section.flags & SHF_COMPRESSED) == 0;
  const std::size_t header_size = is_gnu ? 12 : 3 * word;
  const auto refuse = [&](std::string_view why) {
    return Error(fmt::format("cannot decompress {}: {}", printable(section.name), why));
  };
  if (section.bytes.size() < header_size) {
    throw refuse("it is shorter than its header");
  }
  const std::uint64_t method =
      is_gnu ? ELFCOMPRESS_ZLIB : load_unsigned(section.bytes.first(4), image.order);
  const std::uint64_t size = is_gnu ? load_unsigned(section.bytes.subspan(4, 8), ByteOrder::big)
                                    : load_unsigned(section.bytes.subspan(word, word), image.order);
  if (size > max_object_size) {
    throw refuse(fmt::format("it expands to more than the limit of {} bytes", max_object_size));
  }
  const ByteView packed = section.bytes.subspan(header_size);
  Bytes plain(size);
  uLongf made = size;
  if (method == by_zstd) {
    made = ZSTD_decompress(plain.data(), size, packed.data(), packed.size());
  } else if (method != ELFCOMPRESS_ZLIB) {
    throw refuse(fmt::format("the method {} is not known", method));
  } else if (uncompress(plain.data(), &made, packed.data(), packed.size()) != Z_OK) {
    made = size + 1;
  }
  if (made != size) {
    throw refuse("its data is damaged");
  }
  return plain;
}

Bytes expanded_copy(const ElfImage& image) {
  const std::size_t word = image.abi->address_size;
  const std::size_t header_size = word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
  Bytes file(image.file.begin(), image.file.end());
  for (std::size_t index = 0; index < image.own_sections; ++index) {
    const ObjectSection& section = image.sections[index];
    if (!section.is_compressed() || section.bytes.empty()) {
      continue;
    }
    const Bytes plain = decompress(image, section);
    const std::size_t offset = align_up(file.size(), 16);
    if (offset + plain.size() > 2 * max_object_size) {
      throw Error(
          fmt::format("the sections expand past the limit of {} bytes", 2 * max_object_size));
    }
    file.resize(offset);
    file.insert(file.end(), plain.begin(), plain.end());
    const std::span header =
        std::span(file).subspan(image.section_headers + index * header_size, header_size);
    store_unsigned(header.subspan(8, word), section.flags & ~std::uint64_t{SHF_COMPRESSED},
                   image.order);
    store_unsigned(header.subspan(8 + 2 * word, word), offset, image.order);
    store_unsigned(header.subspan(8 + 3 * word, word), plain.size(), image.order);
    if (section.name.starts_with(".z")) {
      file[reinterpret_cast<const std::uint8_t*>(section.name.data()) - image.file.data() + 1] =
          '.';
      store_unsigned(header.first(4), load_unsigned(header.first(4), image.order) + 1, image.order);
    }
  }
  return file;
}

} // namespace jitrig
