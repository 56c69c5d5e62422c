#include "harness/object/byte_reader.hpp"
#include "harness/object/elf_image.hpp"
#include "harness/object/range_index.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "targets/elf_facts.hpp"

#include <elf.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace jitrig {
namespace {

std::size_t symbol_entry_size(const Abi& abi) {
  return abi.address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

bool is_function_type(const ElfSymbol& symbol) {
  return symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC;
}

bool lies_in_code(const ElfSymbol& symbol) {
  return symbol.section != nullptr && symbol.section->is_code() &&
         symbol.section->range.contains(symbol.address);
}

/// Visits the defined symbols of the first table of a type, and returns whether there is one. Any
/// `prefixes` narrow them down.
template <typename Visitor>
bool for_each_symbol(const ElfImage& image, std::uint32_t table_type, const Visitor& visit,
                     std::span<const std::string_view> prefixes = {}) {
  const auto table = std::ranges::find(image.sections, table_type, &ObjectSection::type);
  if (table == image.sections.end()) {
    return false;
  }
  const SymbolTable symbols(image, *table);
  for (std::size_t index = 1; index < symbols.size(); ++index) {
    if (!prefixes.empty() && !symbols.name_starts_with_any(index, prefixes)) {
      continue;
    }
    ElfSymbol symbol = symbols[index];
    if (image.has_borrowed_symbols) { // It must go by the same name with its debug file or without.
      symbol.name = symbol.name.substr(0, symbol.name.find('@'));
    }
    if (symbol.defined && !symbol.name.empty()) {
      visit(symbol);
    }
  }
  return true;
}

/// A descriptor in the file holds the address at link time, so the bias is added to what it holds
/// as well as to where it is.
Address code_address(const ElfImage& image, const ElfSymbol& symbol) {
  if (!image.abi->has_function_descriptors || !is_function_type(symbol) ||
      symbol.section == nullptr || symbol.section->is_code()) {
    return symbol.address;
  }
  const ByteView word = clipped(symbol.section->bytes, symbol.address - symbol.section->range.begin,
                                image.abi->address_size);
  return word.size() == image.abi->address_size ? load_unsigned(word, image.order) + image.bias
                                                : symbol.address;
}

std::uint8_t local_entry(const Abi& abi, const ElfSymbol& symbol) {
  return elf_facts(abi).has_local_entries ? PPC64_LOCAL_ENTRY_OFFSET(symbol.other) : 0;
}

struct FunctionCandidate {
  FunctionSymbol function{};
  bool is_label = false; ///< It has no type, and may be a mere place within a function.
  std::uint8_t binding = 0;

  auto order() const {
    const std::size_t underscores = function.name.find_first_not_of("_.");
    return std::tuple(function.range.begin, is_label, !function.sized, binding == STB_LOCAL,
                      underscores, binding == STB_WEAK, function.name);
  }
};

std::vector<FunctionCandidate> collect_candidates(const ElfImage& image) {
  std::vector<FunctionCandidate> candidates;
  // Each process of a run reads the C library's. Room that is never touched costs it nothing.
  for (const ObjectSection& section : image.sections) {
    if (section.type == SHT_SYMTAB || section.type == SHT_DYNSYM) {
      candidates.reserve(SymbolTable(image, section).size());
    }
  }
  const auto consider = [&](const ElfSymbol& symbol) {
    const bool is_label = symbol.type == STT_NOTYPE && lies_in_code(symbol) &&
                          !symbol.name.starts_with('$') && !symbol.name.starts_with(".L");
    if (is_label || is_function_type(symbol)) {
      const Address address = code_address(image, symbol);
      candidates.push_back(
          {{symbol.name, range_from(image.abi->without_mode(address), symbol.size),
            static_cast<std::uint8_t>(address & image.abi->mode_mask), symbol.size != 0,
            local_entry(*image.abi, symbol), symbol.type == STT_GNU_IFUNC,
            image.abi->saves_vectors_on_request && (symbol.other & 0x80U) != 0},
           is_label,
           symbol.binding});
    }
  };
  if (!for_each_symbol(image, SHT_SYMTAB, consider)) {
    for_each_symbol(image, SHT_DYNSYM, consider);
  }
  std::ranges::sort(candidates, [](const FunctionCandidate& a, const FunctionCandidate& b) {
    const Address left = a.function.range.begin;
    const Address right = b.function.range.begin;
    return left != right ? left < right : a.order() < b.order();
  });
  return candidates;
}

/// A label is a function where an FDE starts, or where it is global and in no function or FDE.
bool label_starts_function(const FunctionCandidate& label, const ObjectFile& object,
                           Address end_of_sized) {
  const Address address = label.function.range.begin;
  if (address < end_of_sized) {
    return false;
  }
  const Fde* fde = object.cfi().find(address);
  return label.function.sized ||
         (fde != nullptr ? fde->range.begin == address : label.binding != STB_LOCAL);
}

void extend_sizeless(std::vector<FunctionSymbol>& functions, const ObjectFile& object) {
  const RangeIndex code(object.code_ranges());
  Address next = ~Address{0};
  for (std::size_t index = functions.size(); index-- > 0;) {
    AddressRange& range = functions[index].range;
    if (index + 1 < functions.size() && functions[index + 1].range.begin != range.begin) {
      next = functions[index + 1].range.begin;
    }
    const RangeIndex::Piece* section = functions[index].sized ? nullptr : code.find(range.begin);
    if (section != nullptr) {
      const Fde* fde = object.cfi().find(range.begin);
      range.end = std::min({next, section->range.end, fde != nullptr ? fde->range.end : next});
    }
  }
}

} // namespace

SymbolTable::SymbolTable(const ElfImage& image, const ObjectSection& table)
    : image_(image), entries_(table.bytes),
      names_(table.link < image.sections.size() ? image.sections[table.link].bytes : ByteView{}) {}

std::size_t SymbolTable::size() const { return entries_.size() / symbol_entry_size(*image_.abi); }

bool SymbolTable::name_starts_with_any(std::size_t index,
                                       std::span<const std::string_view> prefixes) const {
  const std::uint64_t offset =
      load_unsigned(entries_.subspan(index * symbol_entry_size(*image_.abi), 4), image_.order);
  const ByteView rest = clipped(names_, offset, names_.size());
  const std::string_view text(reinterpret_cast<const char*>(rest.data()), rest.size());
  // Most differ in their last letter, which spares a call.
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) {
    return prefix.empty() || (prefix.size() <= text.size() &&
                              text[prefix.size() - 1] == prefix.back() && text.starts_with(prefix));
  });
}

// Read in place: libelf would first convert the whole of a table in the other byte order.
ElfSymbol SymbolTable::operator[](std::size_t index) const {
  const Abi& abi = *image_.abi;
  const std::uint8_t* entry = entries_.data() + index * symbol_entry_size(abi);
  const auto field = [&](std::size_t in_elf32, std::size_t in_elf64, std::size_t size) {
    return load_unsigned({entry + (abi.address_size == 8 ? in_elf64 : in_elf32), size},
                         image_.order);
  };
  const std::uint64_t info = field(offsetof(Elf32_Sym, st_info), offsetof(Elf64_Sym, st_info), 1);
  std::uint64_t number = field(offsetof(Elf32_Sym, st_shndx), offsetof(Elf64_Sym, st_shndx), 2);
  ElfSymbol symbol{
      .name = name_at(names_, field(0, 0, 4)),
      .address =
          field(offsetof(Elf32_Sym, st_value), offsetof(Elf64_Sym, st_value), abi.address_size),
      .size = field(offsetof(Elf32_Sym, st_size), offsetof(Elf64_Sym, st_size), abi.address_size),
      .type = static_cast<std::uint8_t>(ELF64_ST_TYPE(info)),
      .binding = static_cast<std::uint8_t>(ELF64_ST_BIND(info)),
      .other = static_cast<std::uint8_t>(
          field(offsetof(Elf32_Sym, st_other), offsetof(Elf64_Sym, st_other), 1)),
      .defined = number == SHN_ABS};
  if (number >= SHN_LORESERVE) {
    number =
        number == SHN_XINDEX
            ? load_unsigned(clipped(image_.index.large_section_numbers, index * 4, 4), image_.order)
            : SHN_UNDEF;
  }
  if (number != SHN_UNDEF && number < image_.sections.size()) {
    symbol.defined = true;
    symbol.section = &image_.sections[number];
    symbol.address = abi.wrap(symbol.address +
                              (image_.type == ET_REL ? symbol.section->range.begin : image_.bias));
  }
  return symbol;
}

std::vector<std::vector<ObjectSymbol>>
find_defined_symbols(const ElfImage& image, std::span<const std::string_view> names) {
  std::vector<ElfSymbol> matches;
  std::set<Address> exported;
  for (const std::uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
    for_each_symbol(
        image, table,
        [&](const ElfSymbol& symbol) {
          if (std::ranges::count(names, symbol.name) != 0 && symbol.type != STT_FILE) {
            matches.push_back(symbol);
            if (table == SHT_DYNSYM) {
              exported.insert(symbol.address);
            }
          }
        },
        names);
  }
  std::ranges::stable_sort(matches, {},
                           [](const ElfSymbol& symbol) { return symbol.binding == STB_LOCAL; });
  std::vector<std::vector<ObjectSymbol>> found(names.size());
  std::set<std::pair<std::string_view, Address>> seen;
  for (const ElfSymbol& symbol : matches) {
    if (seen.emplace(symbol.name, symbol.address).second) {
      found[std::ranges::find(names, symbol.name) - names.begin()].push_back(
          {code_address(image, symbol), symbol.size, exported.contains(symbol.address)});
    }
  }
  return found;
}

std::vector<MappingSymbol> read_mapping_symbols(const ElfImage& image) {
  std::vector<MappingSymbol> marks;
  for_each_symbol(image, SHT_SYMTAB, [&](const ElfSymbol& symbol) {
    const std::string_view kind = symbol.name.substr(0, 2);
    const bool plain = symbol.name.size() == 2 || symbol.name.substr(kind.size()).starts_with('.');
    // RISC-V follows $x with the names of extensions.
    const bool maps = kind == "$x" || (plain && (kind == "$a" || kind == "$t" || kind == "$d"));
    if (maps && symbol.type == STT_NOTYPE && lies_in_code(symbol)) {
      marks.push_back({{symbol.address, symbol.section->range.end},
                       kind == "$d",
                       kind == "$t" ? image.abi->mode_mask : std::uint8_t{0}});
    }
  });
  std::ranges::stable_sort(marks, {}, [](const MappingSymbol& mark) { return mark.range.begin; });
  for (std::size_t index = 1; index < marks.size(); ++index) {
    Address& end = marks[index - 1].range.end;
    end = std::min(end, marks[index].range.begin);
  }
  return marks;
}

std::vector<FunctionSymbol> read_functions(const ElfImage& image, const ObjectFile& object) {
  const std::vector<FunctionCandidate> candidates = collect_candidates(image);
  std::vector<FunctionSymbol> functions;
  functions.reserve(candidates.size());
  Address end_of_sized = 0;
  for (const FunctionCandidate& candidate : candidates) {
    FunctionSymbol function = candidate.function;
    if (candidate.is_label) {
      if (!label_starts_function(candidate, object, end_of_sized)) {
        continue;
      }
      function.mode = object.mapped_mode_at(function.range.begin).value_or(function.mode);
    }
    // Versions of one symbol repeat it.
    if (functions.empty() || functions.back().name != function.name ||
        functions.back().range != function.range) {
      functions.push_back(function);
    }
    end_of_sized = std::max(end_of_sized, function.range.end);
  }
  extend_sizeless(functions, object);
  return functions;
}

} // namespace jitrig
