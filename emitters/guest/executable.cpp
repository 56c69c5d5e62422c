#include "emitters/guest/host.hpp"
#include "emitters/library/object_writer.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::guest {

namespace {

namespace elf = emit::elf;

constexpr std::uint32_t pt_gnu_stack = 0x6474e551;
/// Linux maps nothing lower.
constexpr Address lowest_address = 0x10000;

AddressRange whole_pages(AddressRange range) {
  return {range.begin - range.begin % guest_page_size, align_up(range.end, guest_page_size)};
}

void check_fixed_range(const Workshop& shop, AddressRange range, const ProgramError::Subject& of) {
  const Address limit = low_bits(shop.abi.address_size * 8U) - guest_page_size;
  if (range.begin < lowest_address || range.end < range.begin || range.end > limit) {
    throw ProgramError(of,
                       fmt::format("{} cannot map memory at {:#x}", shop.abi.name, range.begin));
  }
  for (const AddressRange own :
       {AddressRange{data_base, shop.data.here()}, AddressRange{text_base, managed_heap.end}}) {
    if (whole_pages(range).overlaps(whole_pages(own))) {
      throw ProgramError(of, fmt::format("{:#x} is in the guest's own memory, {:#x} to {:#x}",
                                         range.begin, own.begin, own.end));
    }
  }
}

/// Memory that starts as zeros and that no section describes, so that a debugger can learn what is
/// in it only from the JIT interface.
std::vector<AddressRange> anonymous_memory(const Workshop& shop) {
  std::vector<AddressRange> ranges{{code_arena.begin, code_arena.begin + 1}};
  if (shop.runtime) {
    ranges.push_back(shop.runtime->heap);
  }
  for (const MemoryBlock& block : shop.program.memory) {
    const std::uint64_t size = std::max<std::uint64_t>(block.size, block.contents.size());
    ranges.push_back({block.address, block.address + size});
    check_fixed_range(shop, ranges.back(), {});
  }
  for (const Unit& unit : shop.units) {
    if (unit.role == Role::jit) {
      ranges.push_back({unit.origin, unit.origin + unit.reserved});
      if (unit.source != nullptr && unit.source->address) {
        check_fixed_range(shop, ranges.back(), {.function = unit.name});
      }
    }
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  std::vector<AddressRange> merged;
  for (const AddressRange range : ranges) {
    const AddressRange pages = whole_pages(range);
    if (!merged.empty() && pages.begin <= merged.back().end) {
      merged.back().end = std::max(merged.back().end, pages.end);
    } else {
      merged.push_back(pages);
    }
  }
  return merged;
}

Address add_entry_point(Workshop& shop) {
  const Address code = shop.address_of("_start");
  if (!shop.abi.has_function_descriptors) {
    return code;
  }
  const Address descriptor = shop.data.begin_table();
  for (const Address word : {code, Address{0}, Address{0}}) {
    shop.data.add_word(word);
  }
  return descriptor;
}

void add_descriptor_symbols(const Workshop& shop, emit::ElfImage& image) {
  const auto add = [&](std::string_view suffix) {
    const Address address = shop.mark(std::string(descriptor_name).append(suffix));
    image.symbols.push_back({.name = std::string(descriptor_name),
                             .address = address,
                             .size = static_cast<std::uint64_t>(descriptor_first_offset(shop.abi)) +
                                     shop.abi.address_size,
                             .type = elf::stt_object,
                             .is_global = suffix.empty(),
                             .section = image.section_at(address)});
  };
  add("");
  const auto second = std::ranges::find(
      image.symbols, std::string(register_code_name).append(second_suffix), &emit::ElfSymbol::name);
  if (second != image.symbols.end()) {
    second->name = register_code_name;
    second->is_global = false;
    add(second_suffix);
  }
}

} // namespace

Bytes write_executable(Workshop& shop) {
  emit::ElfImage image{.entry = add_entry_point(shop), .page_size = guest_page_size};
  for (const AddressRange range : anonymous_memory(shop)) {
    image.extra_segments.push_back({.flags = elf::pf_r | elf::pf_w | elf::pf_x,
                                    .address = range.begin,
                                    .memory_size = range.size()});
  }
  image.extra_segments.push_back({.type = pt_gnu_stack, .flags = elf::pf_r | elf::pf_w});
  if (shop.data.here() > text_base) {
    throw ProgramError({}, fmt::format("the guest's data is larger than the limit of {} bytes",
                                       text_base - data_base));
  }

  Bytes text;
  std::vector<emit::Function> functions;
  for (const Unit& unit : shop.units) {
    if (unit.role != Role::jit) {
      text.resize(unit.origin - text_base);
      text.insert(text.end(), unit.output.image.begin(), unit.output.image.end());
      std::ranges::move(described_functions(unit), std::back_inserter(functions));
    }
  }
  image.add({.name = ".data",
             .flags = elf::shf_alloc | elf::shf_write,
             .address = data_base,
             .alignment = 16,
             .contents = shop.data.finish(),
             .is_segment = true});
  image.add({.name = ".text",
             .flags = elf::shf_alloc | elf::shf_execinstr,
             .address = text_base,
             .alignment = 16,
             .contents = std::move(text),
             .is_segment = true});
  const emit::Options options{.frame_section = emit::FrameSection::debug_frame};
  if (const emit::Error error = emit::describe_functions(shop.abi, functions, options, image)) {
    throw ProgramError({}, error.message);
  }
  add_descriptor_symbols(shop, image);

  Bytes file;
  emit::write_elf(shop.abi, image, file);
  return file;
}

} // namespace jitrig::guest
