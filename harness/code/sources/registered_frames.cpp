#include "harness/code/sources/registered_frames.hpp"

#include "harness/code/made_object.hpp"
#include "harness/object/tables/cfi_table.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// Finds its way among .eh_frame entries in a process's memory.
class EntryWalker {
public:
  EntryWalker(const Abi& abi, Memory& memory) : order_(abi.byte_order), memory_(memory) {}

  std::optional<std::uint64_t> word(Address at) const {
    return memory_.read_unsigned(at, 4, order_);
  }
  Address end_of(Address entry) const { return entry + 4 + word(entry).value_or(0); }
  bool is_cie(Address entry) const { return word(entry + 4) == 0; }
  Address cie_of(Address entry) const {
    return is_cie(entry)
               ? entry
               : entry + 4 - static_cast<Address>(sign_extend(word(entry + 4).value_or(0), 32));
  }
  bool is_entry(Address entry) const {
    const std::uint64_t length = word(entry).value_or(0);
    const std::uint64_t version = memory_.read_unsigned(cie_of(entry) + 8, 1, order_).value_or(0);
    return length > 4 && length < max_registered_table_size && word(end_of(entry) - 4) &&
           is_cie(cie_of(entry)) && version >= 1 && version <= 4;
  }
  /// Up to the first thing that is no entry.
  AddressRange entries_from(Address first) const {
    AddressRange range{first, first};
    while (range.size() <= max_registered_table_size && is_entry(range.end)) {
      range.end = end_of(range.end);
    }
    return range;
  }

  /// The entries as a section of their own, after a copy of each CIE that lies elsewhere.
  MemoryPiece section_of(const MemoryPiece& entries) const {
    Bytes own = entries.bytes;
    Bytes borrowed;
    std::map<Address, Address> copies;
    // By offset, since a wild address may wrap around.
    for (Address offset = 0; offset + 8 <= own.size();
         offset += 4 + word(entries.address + offset).value_or(0)) {
      const Address entry = entries.address + offset;
      const Address cie = cie_of(entry);
      if (entries.range().contains(cie) || !is_entry(entry)) {
        continue;
      }
      if (!copies.contains(cie)) {
        const Bytes bytes =
            read_readable(memory_, {cie, std::min(end_of(cie), cie + max_cie_size)});
        borrowed.insert(borrowed.begin(), bytes.begin(), bytes.end());
        copies[cie] = entries.address - borrowed.size();
      }
      store_unsigned(std::span(own).subspan(offset + 4, 4), entry + 4 - copies[cie], order_);
    }
    own.insert(own.begin(), borrowed.begin(), borrowed.end());
    return {entries.address - borrowed.size(), std::move(own)};
  }

private:
  ByteOrder order_;
  Memory& memory_;
};

} // namespace

std::vector<Address> RegisteredFrames::on_file_loaded(const CodeUnit& file) {
  struct Entry {
    std::string_view name;
    std::optional<Hook> in_libgcc;
    std::optional<Hook> in_llvm; ///< It has empty functions by libgcc's other names.
  };
  static constexpr std::array entries{
      Entry{"__unw_add_dynamic_fde", {}, Hook::one_fde},
      Entry{"unw_iterate_dwarf_unwind_cache", {}, {}},
      Entry{"__unw_remove_dynamic_fde", {}, Hook::removal},
      Entry{"__unw_add_dynamic_eh_frame_section", {}, Hook::section},
      Entry{"__unw_remove_dynamic_eh_frame_section", {}, Hook::removal},
      Entry{"__register_frame", Hook::section, Hook::one_fde},
      Entry{"__register_frame_info", Hook::section, {}},
      Entry{"__register_frame_info_bases", Hook::section_and_bases, {}},
      Entry{"__register_frame_table", Hook::sections, {}},
      Entry{"__register_frame_info_table", Hook::sections, {}},
      Entry{"__register_frame_info_table_bases", Hook::sections_and_bases, {}},
      Entry{"__deregister_frame", Hook::removal, Hook::removal},
      Entry{"__deregister_frame_info", Hook::removal, {}},
      Entry{"__deregister_frame_info_bases", Hook::removal, {}},
      Entry{"_U_dyn_register", Hook::dynamic_info, {}},
      Entry{"_U_dyn_cancel", Hook::removal, {}},
      Entry{"_Unwind_RaiseException", Hook::walk, Hook::walk},
      Entry{"_Unwind_Backtrace", Hook::walk, Hook::walk}};
  std::array<std::string_view, entries.size()> names;
  std::ranges::transform(entries, names.begin(), &Entry::name);
  const std::vector<std::vector<ObjectSymbol>> symbols = file.object.find_symbols(names);
  const bool is_llvm = !symbols[0].empty() || !symbols[1].empty();
  std::vector<Address> addresses;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const std::optional<Hook> hook = is_llvm ? entries[index].in_llvm : entries[index].in_libgcc;
    for (const ObjectSymbol& symbol : hook ? symbols[index] : std::vector<ObjectSymbol>{}) {
      addresses.push_back(hook_address(file.object, symbol));
      hooks_[addresses.back()] = *hook;
    }
  }
  return addresses;
}

void RegisteredFrames::on_file_unloaded(const CodeUnit& file) {
  hooks_.erase(hooks_.lower_bound(file.extent().begin), hooks_.lower_bound(file.extent().end));
}

Address RegisteredFrames::word_at(Address address, Memory& memory) const {
  return memory.read_unsigned(address, abi_.address_size, abi_.byte_order).value_or(0);
}

/// Empty if exceptions go through the unwinder that has this function.
std::string RegisteredFrames::why_unthrown(Address hook) const {
  const CodeUnit* given = code_.unit_at(hook, Origin::file);
  const CodeUnit* thrower = code_.thrower.file();
  return thrower == nullptr || given == nullptr || given == thrower
             ? ""
             : fmt::format("its table was given to the unwinder in {}, but exceptions go through "
                           "{} in {}",
                           given->name, code_.thrower.profile().name, thrower->name);
}

void RegisteredFrames::add_span(const CodeUnit& unit) {
  const std::vector<FunctionSymbol>& functions = unit.object.functions();
  const auto added =
      spans_.emplace(functions.front().range.begin, Span{functions.back().range.end, &unit});
  for (const auto outer : {added != spans_.begin() ? std::prev(added) : added, added}) {
    const auto inner = std::next(outer);
    if (inner == spans_.end() || outer->second.end <= inner->first ||
        outer->second.unit->object.function_at(inner->first) != nullptr) {
      continue;
    }
    const auto hidden =
        std::ranges::upper_bound(outer->second.unit->object.functions(), inner->first, {},
                                 [](const auto& each) { return each.range.begin; });
    listener_.on_fault({"unusable-table", std::string(hidden->name),
                        fmt::format("the code of another table lies between two functions of its "
                                    "own, and {} keeps one range for each table",
                                    code_.thrower.profile().name),
                        reader_bit(Reader::exceptions), Severity::call_site, unit.producer(),
                        true});
  }
}

void RegisteredFrames::on_hook(Address address, Machine& machine) {
  const Hook hook = hooks_.at(address);
  if (hook == Hook::walk) {
    // Reading every table at every throw would be quadratic.
    if (++walks_ > units_.size() / 32) {
      walks_ = 0;
      for (const auto& [key, unit] : units_) {
        verify(*unit, machine);
      }
    }
    return;
  }
  const Address first = argument_of(abi_, 0, machine);
  if (hook == Hook::removal) {
    remove(first, machine);
    return;
  }
  unthrown_ = why_unthrown(address);
  // These functions call each other.
  if (const auto known = units_.find(first);
      first == 0 ||
      (known != units_.end() && (known->second->refusal.empty() || !unthrown_.empty() ||
                                 known->second->has_only_personality()))) {
    return;
  }
  const bool has_bases = hook == Hook::section_and_bases || hook == Hook::sections_and_bases;
  const Bases bases =
      has_bases ? Bases{argument_of(abi_, 2, machine), argument_of(abi_, 3, machine)} : Bases{};
  if (hook == Hook::one_fde) {
    add_fde(first, machine);
  } else if (hook == Hook::dynamic_info) {
    add_dynamic_info(first, machine);
  } else if (hook == Hook::section || hook == Hook::section_and_bases) {
    add_section(first, first, bases, machine);
  } else {
    for (Address place = first; word_at(place, machine) != 0; place += abi_.address_size) {
      add_section(first, word_at(place, machine), bases, machine);
    }
  }
}

void RegisteredFrames::add_section(Address key, Address first, Bases bases, Memory& memory) {
  const EntryWalker walker(abi_, memory);
  const AddressRange entries = walker.entries_from(first);
  if (entries.size() > max_registered_table_size) {
    report("bad-entry", nullptr,
           fmt::format("a table is larger than the limit of {} bytes", max_registered_table_size));
    return;
  }
  const CodeUnit* unit = add_entries(key, entries, bases, "", memory);
  if (const std::optional<std::uint64_t> next = walker.word(entries.end);
      next != 0 && (unit != nullptr || entries.size() == 0)) {
    report("unterminated-table", unit,
           entries.size() == 0
               ? "what was given to the unwinder does not start with a CIE or an FDE"
               : fmt::format("the table that was given to the unwinder lacks the zero word that "
                             "ends it, so that reads on into {}",
                             next ? "other data" : "memory that cannot be read"));
  }
}

void RegisteredFrames::add_fde(Address fde, Memory& memory) {
  const EntryWalker walker(abi_, memory);
  if (!walker.is_entry(fde)) {
    report("bad-entry", nullptr, "what was given to LLVM's libunwind is not an FDE");
  } else if (!walker.is_cie(fde)) {
    add_entries(fde, {fde, walker.end_of(fde)}, {}, "", memory);
  } else if (!units_.contains(fde)) {
    // A portable program goes on to give it each FDE, so this is a fault only if the code runs so.
    add_entries(
        fde, walker.entries_from(fde), {},
        "LLVM's libunwind takes one FDE at a time, and ignored the whole table that it was given",
        memory);
  }
}

void RegisteredFrames::add_dynamic_info(Address info, Memory& memory) {
  constexpr std::array<std::uint64_t, 2> table_formats{2, 4}; // REMOTE_TABLE and IP_OFFSET
  constexpr std::uint64_t entry_size = 8;
  const EntryWalker walker(abi_, memory);
  const Address word = abi_.address_size;
  if (std::ranges::count(table_formats, walker.word(info + 5 * word)) == 0) {
    return;
  }
  // Version 1.6 put one more word before the table's name, base, length and address.
  for (const Address fields : {info + 6 * word + 8, info + 5 * word + 8}) {
    const Address base = word_at(fields + word, memory);
    const std::uint64_t size = word_at(fields + 2 * word, memory) * word;
    const Address table = word_at(fields + 3 * word, memory);
    AddressRange entries{~Address{0}, 0};
    for (Address at = 0; at + entry_size <= size && size <= max_registered_table_size;
         at += entry_size) {
      const Address fde = abi_.wrap(
          base + static_cast<Address>(sign_extend(walker.word(table + at + 4).value_or(0), 32)));
      if (!walker.is_entry(fde)) {
        break;
      }
      entries = {std::min(entries.begin, fde), std::max(entries.end, walker.end_of(fde))};
    }
    if (entries.begin < entries.end && entries.size() <= max_registered_table_size) {
      add_entries(info, entries, {.data = word_at(info + 4 * word, memory)}, "", memory);
      return;
    }
  }
  report("bad-entry", nullptr,
         "the table that was given to _U_dyn_register does not lead to an FDE");
}

/// Null if they describe no new generated code.
CodeUnit* RegisteredFrames::add_entries(Address key, AddressRange entries, Bases bases,
                                        std::string refusal, Memory& memory) {
  MemoryPiece lent{entries.begin, read_readable(memory, entries)};
  const MemoryPiece table = EntryWalker(abi_, memory).section_of(lent);
  const std::array<PlacedSection, 3> sections{
      {{".eh_frame", table.address, table.bytes}, {".text", bases.text}, {".got", bases.data}}};
  const ObjectFile bare = make_object(abi_, {}, sections);
  const CfiTable cfi(bare, &memory);
  std::vector<emit::Function> functions;
  const CodeUnit* overlapped = nullptr;
  for (const Fde& fde : cfi.fdes()) {
    // A static program's start-up code registers the program's own table.
    CodeUnit* file = code_.unit_at(fde.range.begin, Origin::file);
    if (file != nullptr && unthrown_.empty()) {
      file->unaware &= ~reader_bit(Reader::exceptions);
    }
    if (fde.discarded || fde.range.size() == 0 || file != nullptr) {
      continue;
    }
    const CodeUnit* other = code_.overlap(fde.range, Origin::registered_frames);
    if (other != nullptr && other->refusal.empty()) {
      // A program may give the same FDE in several ways, to suit any unwinder.
      if (!unthrown_.empty()) {
        continue;
      }
      const Fde* same = other->object.cfi().find(fde.range.begin);
      const bool is_alike = same != nullptr && same->range == fde.range &&
                            std::ranges::equal(same->instructions, fde.instructions);
      if (is_alike &&
          other->lent.range().contains(table.address + fde.cie->section->offset_of(fde.bytes))) {
        continue;
      }
      overlapped = is_alike ? overlapped : other;
    }
    functions.push_back({.name = fmt::format("registered_{}", ++functions_),
                         .address = fde.range.begin,
                         .size = fde.range.size()});
  }
  if (functions.empty()) {
    for (const std::string& problem : cfi.problems()) {
      report("malformed-cfi", nullptr, "in a table that was given to the unwinder, " + problem);
    }
    return nullptr;
  }
  const auto unit =
      std::make_shared<CodeUnit>(make_object(abi_, functions, sections),
                                 fmt::format("table {}", ++tables_), Origin::registered_frames);
  unit->lent = std::move(lent);
  unit->refusal = unit->has_only_personality()
                      ? "its FDE names a personality routine but has no rows, so an exception can "
                        "only end here, and backtrace() crashes"
                  : !unthrown_.empty() ? unthrown_
                                       : std::move(refusal);
  if (overlapped != nullptr) {
    report("overlapping-entries", unit.get(),
           fmt::format("its code overlaps that of {}, whose table is still registered",
                       overlapped->object.functions().front().name));
  }
  if (unit->refusal.empty() && code_.thrower.profile().keeps_one_range) {
    add_span(*unit);
  }
  units_.emplace(key, unit);
  code_.add(unit);
  listener_.on_published(unit, memory);
  return unit.get();
}

void RegisteredFrames::remove(Address key, Memory& memory) {
  while (const auto node = units_.extract(key)) {
    const CodeUnit* unit = node.mapped().get();
    const auto [first, last] = spans_.equal_range(unit->object.functions().front().range.begin);
    const auto span =
        std::find_if(first, last, [&](const auto& each) { return each.second.unit == unit; });
    spans_.erase(span, span != last ? std::next(span) : last);
    verify(*node.mapped(), memory);
    listener_.on_retracted(*node.mapped());
    code_.remove(*node.mapped());
  }
}

void RegisteredFrames::verify(const CodeUnit& unit, Memory& memory, Severity severity) {
  if (const Bytes now = read_readable(memory, unit.lent.range());
      now != unit.lent.bytes && unit.refusal.empty()) {
    report("table-changed", &unit,
           fmt::format("its table was {} while it was registered{}",
                       now.size() < unit.lent.bytes.size() ? "unmapped" : "freed or changed",
                       severity == Severity::warning
                           ? ", though nothing was seen to need it afterwards"
                           : ""),
           severity);
  }
}

void RegisteredFrames::verify_all(Memory& memory) {
  for (const auto& [key, unit] : units_) {
    verify(*unit, memory, Severity::warning);
  }
}

void RegisteredFrames::report(std::string code, const CodeUnit* unit, std::string message,
                              Severity severity) const {
  listener_.on_fault({std::move(code),
                      std::string(unit != nullptr ? unit->object.functions().front().name : ""),
                      std::move(message), reader_bit(Reader::exceptions), severity});
}

} // namespace jitrig
