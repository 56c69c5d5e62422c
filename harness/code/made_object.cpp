#include "harness/code/made_object.hpp"

#include "emitters/library/object_writer.hpp"

namespace jitrig {
namespace {

constexpr std::uint64_t code_flags = emit::elf::shf_alloc | emit::elf::shf_execinstr;

ObjectFile finish_object(const Abi& abi, emit::ElfImage& image,
                         std::span<const PlacedSection> sections) {
  for (const auto& [name, address, bytes] : sections) {
    image.add({.name = name, .address = address, .contents = {bytes.begin(), bytes.end()}});
  }
  Bytes file;
  emit::write_elf(abi, image, file);
  file.shrink_to_fit();
  return ObjectFile(std::move(file));
}

} // namespace

ObjectFile make_object(const Abi& abi, emit::Function function, ByteView code,
                       std::span<const PlacedSection> sections) {
  function.has_rows = false;
  function.mode_bits = function.address & abi.mode_mask;
  function.name.resize(std::min(function.name.size(), max_name_length));
  std::ranges::stable_sort(function.lines, {}, &emit::Line::at);
  std::erase_if(function.lines, [&](const emit::Line& line) { return line.at >= function.size; });
  for (;; function.lines.clear()) {
    emit::ElfImage image;
    if (!code.empty()) {
      image.add({.name = ".text",
                 .flags = code_flags,
                 .address = abi.without_mode(function.address),
                 .contents = {code.begin(), code.end()}});
    }
    const emit::Error error = emit::describe_functions(abi, {&function, 1}, {}, image);
    if (!error) {
      return finish_object(abi, image, sections);
    }
    if (function.lines.empty()) {
      throw Error(error.message);
    }
  }
}

ObjectFile make_object(const Abi& abi, std::span<const emit::Function> functions,
                       std::span<const PlacedSection> sections) {
  emit::ElfImage image;
  AddressRange span{~Address{0}, 0};
  for (const emit::Function& function : functions) {
    span = {std::min(span.begin, function.address),
            std::max(span.end, function.address + function.size)};
    image.symbols.push_back(
        {.name = function.name, .address = function.address, .size = function.size, .section = 1});
  }
  if (!functions.empty()) {
    image.add({.name = ".text.jit",
               .type = emit::elf::sht_nobits,
               .flags = code_flags,
               .address = span.begin,
               .size = span.size()});
  }
  return finish_object(abi, image, sections);
}

} // namespace jitrig
