#include "harness/code/code_unit.hpp"

#include "harness/object/tables/cfi_table.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {

std::vector<std::string> origin_names(Origins origins) {
  constexpr std::array<std::string_view, origin_count> spellings{
      "file", "unpublished", "register-frame", "perf-map", "jitdump", "gdb"};
  std::vector<std::string> names;
  for_each_slot(origins, [&](std::size_t origin) { names.emplace_back(spellings.at(origin)); });
  return names;
}

Readers readers_of(Origin origin) {
  switch (origin) {
  case Origin::file:
    return all_readers;
  case Origin::registered_frames:
    return reader_bit(Reader::exceptions);
  case Origin::jit_interface:
    return reader_bit(Reader::debugger);
  default:
    return reader_bit(Reader::perf);
  }
}

std::string CodeUnit::producer() const {
  return is_generated() ? origin_names(origin_bit(origin)).front() : name;
}

std::vector<AddressRange> CodeUnit::claimed_ranges() const {
  std::vector<AddressRange> ranges;
  if (is_generated()) {
    ranges = object.fde_ranges();
    for (const FunctionSymbol& function : object.functions()) {
      ranges.push_back(function.range);
    }
  }
  if (ranges.empty()) {
    ranges = object.code_ranges();
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  std::vector<AddressRange> merged;
  for (const AddressRange range : ranges) {
    if (!merged.empty() && range.begin <= merged.back().end) {
      merged.back().end = std::max(merged.back().end, range.end);
    } else if (range.begin < range.end) {
      merged.push_back(range);
    }
  }
  return merged;
}

bool CodeUnit::has_only_personality() const {
  const auto is_blank = [](ByteView instructions) {
    return std::ranges::count(instructions, 0) == std::ssize(instructions);
  };
  return origin == Origin::registered_frames &&
         std::ranges::all_of(object.cfi().fdes(), [&](const Fde& fde) {
           return fde.cie->personality && is_blank(fde.cie->instructions) &&
                  is_blank(fde.instructions);
         });
}

AddressRange CodeUnit::extent() const {
  const std::vector<ObjectSegment>& segments = object.segments();
  return segments.empty() ? AddressRange{}
                          : AddressRange{segments.front().range.begin, segments.back().range.end};
}

CodeUnit::Derived& CodeUnit::derived() {
  if (!derived_) {
    derived_ = std::make_unique<Derived>();
  }
  return *derived_;
}

const std::vector<AddressRange>& CodeUnit::fde_ranges() {
  if (!derived().fde_ranges) {
    derived().fde_ranges = object.fde_ranges();
  }
  return *derived().fde_ranges;
}

bool CodeUnit::starts_fde(Address address) {
  return std::ranges::binary_search(fde_ranges(), address, {}, &AddressRange::begin);
}

std::vector<CodeFunction> CodeUnit::functions() {
  std::vector<Address> starts;
  for (const FunctionSymbol& symbol : object.functions()) {
    starts.push_back(symbol.range.begin);
  }
  for (const AddressRange fde : fde_ranges()) {
    starts.push_back(fde.begin);
  }
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  std::vector<CodeFunction> list;
  for (const Address start : starts) {
    if (auto function = function_at(start); function && function->range.begin == start) {
      list.push_back(std::move(*function));
    }
  }
  return list;
}

std::optional<CodeFunction> CodeUnit::function_at(Address address) {
  CodeFunction function{.unit = shared_from_this()};
  if (const FunctionSymbol* symbol = object.function_at(address)) {
    function.name = symbol->name;
    function.range = symbol->range;
    function.local_entry = symbol->local_entry;
    function.is_resolver = symbol->is_resolver;
    function.has_own_convention = symbol->has_own_convention;
    const auto start_of = [](const FunctionSymbol& other) { return other.range.begin; };
    for (const FunctionSymbol& other :
         std::ranges::equal_range(object.functions(), symbol->range.begin, {}, start_of)) {
      function.is_resolver |= other.is_resolver;
      if (&other != symbol) {
        function.aliases.emplace_back(other.name);
      }
    }
  } else {
    const std::vector<AddressRange>& fdes = fde_ranges();
    const auto after = std::ranges::upper_bound(fdes, address, {}, &AddressRange::begin);
    if (after == fdes.begin() || !std::prev(after)->contains(address)) {
      return std::nullopt;
    }
    function.range = *std::prev(after);
    function.name = is_generated() ? "<unnamed>" : name_by_offset(function.range.begin);
  }
  if (tracing(Trace::lookups)) {
    trace(Trace::lookups, fmt::format("{:#x} is {}+{:#x} in {}", address, function.name,
                                      address - function.range.begin, name));
  }
  return function;
}

std::string CodeUnit::name_by_offset(Address address) const {
  return fmt::format("{}+{:#x}", name, address - object.load_bias());
}

void CodeUnit::shed() {
  // A larger one has many functions, and would be read again for each.
  constexpr std::size_t max_size = 4096;
  if (is_registered() && object.is_read() && object.bytes().size() <= max_size) {
    object = object.unread_copy();
    derived_.reset();
  }
}

const std::shared_ptr<Unwinder>& CodeUnit::unwinder(const UnwinderOptions& options) {
  std::shared_ptr<Unwinder>& made =
      options.kind == UnwinderKind::cfi && options.profile != nullptr
          ? derived().unwinders.at(static_cast<std::size_t>(options.profile->role))
          : derived().unwinders.back();
  if (!made) {
    made = make_unwinder(options, object);
  }
  return made;
}

} // namespace jitrig
