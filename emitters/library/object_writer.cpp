#include "emitters/library/object_writer.hpp"

#include "emitters/library/debug_writer.hpp"
#include "emitters/library/frame_writer.hpp"
#include "emitters/library/refusal.hpp"

#include <algorithm>
#include <bit>

namespace jitrig::emit {
namespace {

using FunctionList = std::vector<const Function*>;

constexpr std::uint64_t max_function_size = INT32_MAX;
/// Leaves room, below ELF's reserved indices, for the sections that are not code.
constexpr std::size_t max_code_sections = 65000;
/// `.opd` holds the gaps between descriptors too.
constexpr std::uint64_t max_descriptor_span = std::uint64_t{16} << 20U;
constexpr std::size_t usual_section_count = 5;

Error check_options(const Options& options) {
  const char* fault = nullptr;
  if (options.dwarf_version < 2 || options.dwarf_version > 5) {
    fault = "the DWARF version must be from 2 to 5";
  } else if (options.type > ObjectType::shared) {
    fault = "the object type is unknown";
  } else if (options.frame_section > FrameSection::debug_frame) {
    fault = "the frame section is unknown";
  } else if (options.text_relative && options.frame_section != FrameSection::eh_frame) {
    fault = "only .eh_frame can hold text-relative addresses";
  } else if (has_zero_byte(options.directory)) {
    fault = "the directory holds a zero byte";
  }
  return fault == nullptr ? Error{} : Error{ErrorCode::bad_option, fault};
}

std::uint64_t descriptor_size(const Abi& abi) { return std::uint64_t{3} * abi.address_size; }

bool fits_address_space(const Abi& abi, Address start, std::uint64_t size) {
  const Address last = abi.wrap(~Address{0});
  return start <= last && size <= last - start;
}

/// The cause, or null.
const char* fault_in_function(const Abi& abi, const Function& function) {
  if (function.name.empty()) {
    return "it has no name";
  }
  if (has_zero_byte(function.name) || has_zero_byte(function.file)) {
    return "its name or file holds a zero byte";
  }
  if (function.size == 0 || function.size > max_function_size) {
    return "its size must be above zero and below 2 GiB";
  }
  if (!fits_address_space(abi, abi.without_mode(function.address), function.size)) {
    return "it lies outside the target's address space";
  }
  if ((function.mode_bits.value_or(0) & ~abi.mode_mask) != 0) {
    return "the target has no such mode bits";
  }
  if (function.uses_second_key && abi.signature_bits == 0) {
    return "the target does not sign return addresses";
  }
  if (function.descriptor && !abi.has_function_descriptors) {
    return "the target has no function descriptors";
  }
  if (function.descriptor &&
      (function.descriptor->address % abi.address_size != 0 ||
       !fits_address_space(abi, function.descriptor->address, descriptor_size(abi)))) {
    return "its descriptor is misaligned or outside the address space";
  }
  if (const unsigned entry = function.local_entry_offset;
      entry != 0 && (!std::has_single_bit(entry) || entry < 4 || entry > 64)) {
    return "its local entry point must be 4, 8, 16, 32 or 64 bytes in";
  }
  return nullptr;
}

Error check_and_sort(const Abi& abi, std::span<const Function> functions, FunctionList& sorted) {
  if (functions.empty()) {
    return {ErrorCode::bad_function, "an object needs at least one function"};
  }
  sorted.reserve(functions.size());
  for (const Function& function : functions) {
    if (const char* fault = fault_in_function(abi, function)) {
      return refuse(ErrorCode::bad_function, function, fault);
    }
    sorted.push_back(&function);
  }
  std::ranges::sort(sorted, {}, &Function::address);
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    const Function& before = *sorted[i - 1];
    if (abi.without_mode(before.address) + before.size > abi.without_mode(sorted[i]->address)) {
      return refuse(ErrorCode::bad_function, *sorted[i], "it overlaps '" + before.name + "'");
    }
  }
  return {};
}

Address mode_of(const Abi& abi, const Function& function) {
  return function.mode_bits.value_or((function.address & abi.mode_mask) | abi.mode_bits);
}

/// Adds functions' sections and symbols to an image, in ascending order.
class CodeLayout {
public:
  CodeLayout(const Abi& abi, const Options& options, ElfImage& image)
      : abi_(abi), options_(options), image_(image), given_sections_(image.sections.size()) {}

  Error add(const Function& function) {
    const Address start = abi_.without_mode(function.address);
    const std::uint16_t section = section_for(start, function.size);
    if (image_.sections.size() > max_code_sections) {
      return refuse(ErrorCode::too_large, function,
                    "an object holds at most " + std::to_string(max_code_sections) +
                        " separate stretches of code");
    }
    if (!function.file.empty() && function.file != file_) {
      file_ = function.file;
      image_.symbols.push_back({.name = function.file, .type = elf::stt_file, .is_global = false});
    }
    const Address mode = mode_of(abi_, function);
    if (abi_.mode_mask != 0) {
      // Disassemblers learn the instruction set from these mapping symbols.
      image_.symbols.push_back({.name = mode != 0 ? "$t" : "$a",
                                .address = start,
                                .type = elf::stt_notype,
                                .is_global = false,
                                .section = section});
    }
    // The top three bits of st_other hold the logarithm of the local entry point's offset.
    const int local_entry =
        function.local_entry_offset == 0 ? 0 : std::countr_zero(function.local_entry_offset) << 5;
    // Where the plain name is the descriptor's, the code's has a dot.
    image_.symbols.push_back({.name = function.descriptor ? '.' + function.name : function.name,
                              .address = start | mode,
                              .size = function.size,
                              .other = static_cast<std::uint8_t>(local_entry),
                              .section = section});
    return {};
  }

private:
  std::uint16_t section_for(Address start, std::uint64_t size) {
    if (const std::uint16_t given = image_.section_at(start, given_sections_);
        given != elf::shn_abs) {
      return given;
    }
    if (image_.sections.size() > given_sections_) {
      ElfSection& last = image_.sections.back();
      if (start - (last.address + *last.size) <= options_.max_padding) {
        last.size = start + size - last.address;
        return static_cast<std::uint16_t>(image_.sections.size());
      }
    }
    const bool is_first = image_.find(".text") == nullptr;
    return image_.add(
        {.name = is_first ? ".text" : ".text." + std::to_string(image_.sections.size()),
         .type = elf::sht_nobits,
         .flags = elf::shf_alloc | elf::shf_execinstr,
         .address = start,
         .size = size,
         .is_segment = options_.type != ObjectType::relocatable});
  }

  const Abi& abi_;
  const Options& options_;
  ElfImage& image_;
  std::size_t given_sections_;
  std::string_view file_;
};

Error add_descriptors(const Abi& abi, const FunctionList& functions, ElfImage& image) {
  AddressRange span{.begin = ~Address{0}};
  for (const Function* function : functions) {
    if (function->descriptor) {
      span.begin = std::min(span.begin, function->descriptor->address);
      span.end = std::max(span.end, function->descriptor->address + descriptor_size(abi));
    }
  }
  if (span.end == 0) {
    return {};
  }
  if (span.size() > max_descriptor_span) {
    return {ErrorCode::too_large, "the function descriptors are over 16 MiB apart"};
  }
  std::uint16_t section = image.section_at(span.begin);
  const bool is_ours = section == elf::shn_abs;
  if (is_ours) {
    section = image.add({.name = ".opd",
                         .flags = elf::shf_alloc | elf::shf_write,
                         .address = span.begin,
                         .alignment = abi.address_size,
                         .contents = Bytes(static_cast<std::size_t>(span.size())),
                         .is_segment = image.type != elf::et_rel});
  }
  for (const Function* function : functions) {
    if (!function->descriptor) {
      continue;
    }
    const auto [address, toc] = *function->descriptor;
    image.symbols.push_back({.name = function->name,
                             .address = address,
                             .size = descriptor_size(abi),
                             .section = section});
    if (is_ours) {
      const auto words = std::span(image.sections.back().contents)
                             .subspan(static_cast<std::size_t>(address - span.begin));
      store_unsigned(words.first(abi.address_size), function->address, abi.byte_order);
      store_unsigned(words.subspan(abi.address_size, abi.address_size), toc, abi.byte_order);
    }
  }
  return {};
}

Error add_frame_table(const Abi& abi, std::span<const Function> functions, const Options& options,
                      ElfImage& image) {
  if (std::ranges::none_of(functions, &Function::has_rows)) {
    return {};
  }
  FrameFormat format{.section = options.frame_section, .dwarf_version = options.dwarf_version};
  if (const ElfSection* text = image.find(".text"); text != nullptr && options.text_relative) {
    format.addressing = FrameAddressing::text_relative;
    format.base = text->address;
  }
  // Not allocatable: thousands of sections at address zero make GDB's section sort crawl.
  image.add({.name = format.section == FrameSection::eh_frame ? ".eh_frame" : ".debug_frame",
             .alignment = abi.address_size});
  return write_frame_table(abi, functions, format, image.sections.back().contents);
}

Error add_debug_sections(const Abi& abi, const FunctionList& functions, const Options& options,
                         ElfImage& image) {
  DebugSections debug;
  Error error = write_debug_sections(abi, functions, options, debug);
  if (!error && !debug.info.empty()) {
    image.add({.name = ".debug_info", .contents = std::move(debug.info)});
    image.add({.name = ".debug_abbrev", .contents = std::move(debug.abbrev)});
    image.add({.name = ".debug_line", .contents = std::move(debug.line)});
  }
  const bool has_new_lists = options.dwarf_version >= 5;
  if (!error && !debug.ranges.empty()) {
    image.add({.name = has_new_lists ? ".debug_rnglists" : ".debug_ranges",
               .contents = std::move(debug.ranges)});
  }
  if (!error && !debug.locations.empty()) {
    image.add({.name = has_new_lists ? ".debug_loclists" : ".debug_loc",
               .contents = std::move(debug.locations)});
  }
  return error;
}

} // namespace

Error describe_functions(const Abi& abi, std::span<const Function> functions,
                         const Options& options, ElfImage& image) {
  FunctionList sorted;
  if (Error error = check_options(options)) {
    return error;
  }
  if (Error error = check_and_sort(abi, functions, sorted)) {
    return error;
  }
  image.type = options.type == ObjectType::relocatable  ? elf::et_rel
               : options.type == ObjectType::executable ? elf::et_exec
                                                        : elf::et_dyn;
  image.sections.reserve(image.sections.size() + usual_section_count);
  image.symbols.reserve(image.symbols.size() + functions.size() + 2);
  CodeLayout layout(abi, options, image);
  for (const Function* function : sorted) {
    if (Error error = layout.add(*function)) {
      return error;
    }
  }
  if (Error error = add_descriptors(abi, sorted, image)) {
    return error;
  }
  if (Error error = add_frame_table(abi, functions, options, image)) {
    return error;
  }
  return add_debug_sections(abi, sorted, options, image);
}

Error write_object(const Abi& abi, std::span<const Function> functions, const Options& options,
                   Bytes& object) {
  object.clear();
  ElfImage image;
  if (Error error = describe_functions(abi, functions, options, image)) {
    return error;
  }
  write_elf(abi, image, object);
  if (object.size() != abi.wrap(object.size())) {
    object.clear();
    return {ErrorCode::too_large, "the object is over 4 GiB"};
  }
  return {};
}

Error write_object(std::string_view target, std::span<const Function> functions,
                   const Options& options, std::vector<std::uint8_t>& object) {
  const Abi* abi = find_abi(target);
  if (abi == nullptr) {
    object.clear();
    return {ErrorCode::unknown_target, "unknown target '" + std::string(target) + "'"};
  }
  return write_object(*abi, functions, options, object);
}

} // namespace jitrig::emit
