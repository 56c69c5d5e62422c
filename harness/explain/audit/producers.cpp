#include "harness/explain/audit/producers.hpp"

#include "harness/object/tables/cfi_table.hpp"
#include "harness/support/text.hpp"
#include "targets/elf_facts.hpp"

#include <algorithm>

namespace jitrig {
namespace {

constexpr std::string_view hand_written = "hand-written assembly";

/// Such as "GCC 12.2.0", with the first word after `marker` that starts with a digit.
std::string with_version(std::string_view name, std::string_view text, std::string_view marker) {
  for (const std::string_view word : split(text.substr(text.find(marker) + marker.size()), ' ')) {
    const std::string_view version = word.substr(0, word.find_first_not_of("0123456789."));
    if (version.find('.') != std::string_view::npos) {
      return std::string(name) + ' ' + std::string(version);
    }
  }
  return std::string(name);
}

/// From DW_AT_producer or a line of .comment. Empty for any that is not known here.
std::string name_compiler(std::string_view text) {
  struct Spelling {
    std::string_view marker;
    std::string_view name;
  };
  // rustc calls itself clang too.
  constexpr std::array spellings{
      Spelling{"rustc version", "rustc"}, Spelling{"clang version", "clang"},
      Spelling{"Go cmd/compile go", "Go"}, Spelling{"GCC: (", "GCC"}, Spelling{"GNU ", "GCC"}};
  for (const auto& [marker, name] : spellings) {
    if (text.find(marker) != std::string_view::npos && !text.starts_with("Linker")) {
      return with_version(name, text, marker);
    }
  }
  return "";
}

/// Some compilers hand their output to an assembler, which then signs the unit.
std::string name_unit(const CompileUnit& unit) {
  const std::string extension = to_lower(std::filesystem::path(unit.source).extension().string());
  if (unit.is_assembly) {
    return extension == ".ml" ? "OCaml" : extension == ".c" ? "" : std::string(hand_written);
  }
  const std::string known = name_compiler(unit.producer);
  return known.empty() ? printable(unit.producer.substr(0, unit.producer.find(" -"))) : known;
}

bool is_ocaml_symbol(std::string_view name) {
  return (name.starts_with("caml") && name.size() > 4 && name[4] >= 'A' && name[4] <= 'Z') ||
         name.starts_with("caml_curry") || name.starts_with("caml_apply") ||
         name.starts_with("caml_tuplify");
}

} // namespace

std::string Producers::recorded_at(Address address) {
  const ObjectSection* section = object_.section_at(address);
  if (section != nullptr && (section->name.starts_with(".plt") || section->name == ".glink")) {
    return "the linker";
  }
  if (!units_) {
    units_.emplace(object_, path_);
  }
  if (const CompileUnit* unit = units_->find(address)) {
    return name_unit(*unit);
  }
  const FunctionSymbol* function = object_.function_at(address);
  return function != nullptr && is_ocaml_symbol(function->name) ? "OCaml" : "";
}

std::string Producers::of_file() {
  if (of_file_) {
    return *of_file_;
  }
  std::string found = object_.find_section(".go.buildinfo") != nullptr ? "Go" : "";
  const ObjectSection* comment = object_.find_section(".comment");
  const ByteView lines = comment != nullptr ? comment->bytes : ByteView();
  for (const std::string_view line :
       split({reinterpret_cast<const char*>(lines.data()), lines.size()}, '\0')) {
    // GCC made the start-up files of nearly every program, whatever made the rest.
    const std::string name = name_compiler(line);
    if (!name.empty() && (found.empty() || found.starts_with("GCC"))) {
      found = name;
    }
  }
  return of_file_.emplace(found.empty() ? "an unrecorded producer" : found);
}

bool Producers::looks_hand_written(Address address) {
  // An assembler writes no .comment.
  if (!object_.is_linked_program() && object_.find_section(".comment") != nullptr) {
    return false;
  }
  const FunctionSymbol* function = object_.function_at(address);
  if (function != nullptr && !function->sized) {
    return true;
  }
  if (const Fde* fde = object_.cfi().find(address)) {
    return std::ranges::count(fde->instructions, 0) == std::ssize(fde->instructions);
  }
  if (!is_built_with_tables_) {
    // The linker and the start-up files bring a few FDEs of their own.
    constexpr std::size_t most_from_start_up = 8;
    is_built_with_tables_ =
        elf_facts(object_.abi()).has_tables_by_default && of_file() != "Go" &&
        (!object_.is_linked_program() || object_.cfi().fdes().size() > most_from_start_up);
  }
  return *is_built_with_tables_;
}

std::string Producers::at(std::optional<Address> address) {
  if (!object_.is_from_toolchain()) {
    return "a JIT";
  }
  const std::string recorded = address ? recorded_at(*address) : "";
  return recorded.empty() ? of_file() : recorded;
}

std::string Producers::of_faulty_code(Address address) {
  return object_.is_from_toolchain() && recorded_at(address).empty() && looks_hand_written(address)
             ? "probably " + std::string(hand_written)
             : at(address);
}

} // namespace jitrig
