#include "harness/engine/unicorn/static_image.hpp"

#include "harness/engine/watch.hpp"
#include "harness/support/files.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

namespace jitrig {
namespace {

/// As large as QEMU's, and below 2 GiB, where MIPS's user space ends.
constexpr AddressRange stack_range{0x7f00'0000, 0x7f80'0000};
constexpr std::uint64_t max_segment_size = std::uint64_t{1} << 32U;
constexpr std::size_t max_argument_bytes = 1U << 20U;

/// Whole pages for the segments. Those that share a page become one mapping.
std::vector<Mapping> pages_for(const ObjectFile& elf, const std::string& path) {
  std::vector<ObjectSegment> segments = elf.segments();
  std::erase_if(segments, [](const ObjectSegment& segment) { return segment.range.size() == 0; });
  std::ranges::sort(segments, {}, [](const ObjectSegment& segment) { return segment.range.begin; });
  std::vector<Mapping> mappings;
  for (const ObjectSegment& segment : segments) {
    const AddressRange pages{page_of(segment.range.begin), align_up(segment.range.end, page_size)};
    if (mappings.empty() || !mappings.back().range.overlaps(pages)) {
      const bool has_file = !segment.bytes.empty();
      mappings.push_back({.range = pages,
                          .path = has_file ? path : "",
                          .file_offset = has_file ? page_of(segment.file_offset) : 0});
    }
    Mapping& mapping = mappings.back();
    mapping.range.end = std::max(mapping.range.end, pages.end);
    mapping.writable |= segment.writable;
    mapping.executable |= segment.executable;
  }
  return mappings;
}

Bytes auxiliary_vector_for(const Abi& abi, const ObjectFile& elf) {
  Bytes vector;
  const auto add = [&](std::uint64_t type, std::uint64_t value) {
    append_unsigned(vector, type, abi.address_size, abi.byte_order);
    append_unsigned(vector, value, abi.address_size, abi.byte_order);
  };
  const auto [headers, header_count] = elf.program_headers();
  for (const ObjectSegment& segment : elf.segments()) {
    if (headers.begin - segment.file_offset < segment.bytes.size()) {
      add(AT_PHDR, segment.range.begin + (headers.begin - segment.file_offset));
      add(AT_PHENT, headers.size() / header_count);
      add(AT_PHNUM, header_count);
      break;
    }
  }
  add(AT_PAGESZ, page_size);
  add(AT_ENTRY, elf.entry());
  add(AT_NULL, 0);
  return vector;
}

} // namespace

HostPages::HostPages(std::size_t size, int protection) : pages_(nullptr, Unmap{size}) {
  void* pages = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    throw_system_error(fmt::format("cannot map {} bytes for the guest", size));
  }
  pages_.reset(static_cast<std::uint8_t*>(pages));
}

void HostPages::Unmap::operator()(std::uint8_t* pages) const { munmap(pages, size); }

StaticImage::StaticImage(const Abi& abi, const LaunchOptions& options) {
  add_region({.range = stack_range, .writable = true});
  load(abi, options.program);
  build_stack(abi, options);
}

const StaticImage::Region* StaticImage::region_at(Address address) const {
  const auto found = std::ranges::find_if(
      regions_, [&](const Region& region) { return region.mapping.range.contains(address); });
  return found != regions_.end() ? &*found : nullptr;
}

void StaticImage::add_region(Mapping mapping) {
  HostPages pages(mapping.range.size(), PROT_READ | PROT_WRITE);
  regions_.push_back({std::move(mapping), std::move(pages)});
}

void StaticImage::load(const Abi& abi, const std::filesystem::path& program) {
  const ObjectFile elf = read_program(abi, program);
  if (elf.is_position_independent() || !elf.interpreter().empty()) {
    throw Unsupported(fmt::format("Unicorn runs only static programs at fixed addresses, and {} is "
                                  "not one",
                                  program.string()));
  }
  for (const ObjectSegment& segment : elf.segments()) {
    const AddressRange memory = segment.range;
    if (memory.size() == 0) {
      continue;
    }
    if (memory.size() > max_segment_size || align_up(memory.end, page_size) <= memory.begin ||
        segment.bytes.size() > memory.size() || segment.bytes_missing) {
      throw Error(
          fmt::format("{}: the segment at {:#x} is malformed", program.string(), memory.begin));
    }
    if (memory.overlaps(stack_range)) {
      throw Unsupported(fmt::format("{}: the segment at {:#x} lies where Unicorn's stack goes",
                                    program.string(), memory.begin));
    }
  }
  for (Mapping& mapping : pages_for(elf, std::filesystem::absolute(program).string())) {
    add_region(std::move(mapping));
  }
  for (const ObjectSegment& segment : elf.segments()) {
    if (!segment.bytes.empty() && segment.range.size() != 0) {
      std::ranges::copy(segment.bytes, find(segment.range));
    }
  }
  entry_ = elf.entry();
  auxiliary_vector_ = auxiliary_vector_for(abi, elf);
}

/// The arguments, no environment, and the auxiliary vector.
void StaticImage::build_stack(const Abi& abi, const LaunchOptions& options) {
  std::vector<std::string> arguments = options.arguments;
  arguments.insert(arguments.begin(),
                   options.program_name.empty() ? options.program.string() : options.program_name);
  Address top = stack_range.end - page_size;
  const auto push = [&](const void* bytes, std::size_t size) {
    if (stack_range.end - top + size > max_argument_bytes) {
      throw Error(fmt::format("the arguments are past the limit of {} bytes", max_argument_bytes));
    }
    top = (top - size) / 16 * 16;
    std::memcpy(find({top, top + size}), bytes, size);
    return top;
  };
  Bytes table;
  append_unsigned(table, arguments.size(), abi.address_size, abi.byte_order);
  for (const std::string& argument : arguments) {
    append_unsigned(table, push(argument.c_str(), argument.size() + 1), abi.address_size,
                    abi.byte_order);
  }
  table.resize(table.size() + 2 * std::size_t{abi.address_size});
  table.insert(table.end(), auxiliary_vector_.begin(), auxiliary_vector_.end());
  stack_pointer_ = push(table.data(), table.size());
}

} // namespace jitrig
