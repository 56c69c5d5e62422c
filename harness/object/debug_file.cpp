// Finds a separate debug file. libdwfl would too, but may ask a server for it.

#include "harness/object/elf_image.hpp"
#include "harness/support/text.hpp"

#include <elfutils/libdwelf.h>
#include <zlib.h>

namespace jitrig {
namespace {

std::string build_id_of(const ElfHandle& elf) {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf.get(), &bytes);
  return size > 1
             ? to_hex({static_cast<const std::uint8_t*>(bytes), static_cast<std::size_t>(size)})
             : "";
}

} // namespace

std::optional<ObjectFile> find_debug_file(const ElfImage& image,
                                          const std::filesystem::path& path) {
  const ElfHandle elf(image.file);
  const std::string id = build_id_of(elf);
  GElf_Word checksum = 0;
  const char* link = dwelf_elf_gnu_debuglink(elf.get(), &checksum);
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::canonical(path, ignored).parent_path();
  std::vector<std::filesystem::path> candidates;
  if (link != nullptr) {
    candidates = {folder / link, folder / ".debug" / link};
  }
  // Any folder above it may be a sysroot.
  for (std::filesystem::path root = folder; !root.empty();
       root = root.has_relative_path() ? root.parent_path() : "") {
    const std::filesystem::path store = root / "usr/lib/debug";
    if (!id.empty()) {
      candidates.push_back(store / ".build-id" / id.substr(0, 2) / (id.substr(2) + ".debug"));
    }
    if (link != nullptr) {
      candidates.push_back(store / folder.lexically_relative(root) / link);
    }
  }
  for (const std::filesystem::path& candidate : candidates) {
    std::optional<ObjectFile> found = ObjectFile::open_if_elf(candidate, image.bias);
    if (found && is_same_machine(found->abi(), *image.abi) &&
        !std::filesystem::equivalent(candidate, path, ignored) &&
        (id.empty() ? crc32_z(0, found->bytes().data(), found->bytes().size()) == checksum
                    : build_id_of(ElfHandle(found->bytes())) == id)) {
      return found;
    }
  }
  return std::nullopt;
}

void borrow_sections(ElfImage& image, const ObjectFile& debug_file) {
  const std::vector<ObjectSection>& theirs = debug_file.sections();
  // A symbol names its section by number.
  bool is_numbered_alike = true;
  for (std::size_t index = 0; index < theirs.size(); ++index) {
    is_numbered_alike &=
        !theirs[index].is_allocated() ||
        (index < image.sections.size() && image.sections[index].range == theirs[index].range);
  }
  const ObjectSection* symbols = debug_file.find_section(".symtab");
  if (symbols != nullptr && symbols->link < theirs.size() && is_numbered_alike &&
      image.find_section(".symtab") == nullptr) {
    image.sections.push_back(theirs[symbols->link]);
    image.sections.push_back(*symbols);
    image.sections.back().link = image.sections.size() - 2;
    image.has_borrowed_symbols = true;
  }
  if (const ObjectSection* frames = debug_file.find_section(".debug_frame");
      frames != nullptr && image.find_section(".debug_frame") == nullptr) {
    image.sections.push_back(*frames);
  }
  image.index = index_sections(image);
}

} // namespace jitrig
