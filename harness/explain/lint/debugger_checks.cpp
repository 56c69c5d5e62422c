// Objects that libelf reads, but that GDB or the BFD library under it refuses or dies on. A test
// holds each of these rules to a real GDB.

#include "harness/explain/lint/linter.hpp"
#include "harness/object/elf_image.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/cfi/instruction.hpp"

#include <dwarf.h>
#include <fmt/core.h>
#include <gelf.h>

namespace jitrig {
namespace {

void refuse_for_gdb(Linter& linter, const std::string& cause) {
  linter.report("debugger-refuses", Severity::object, "GDB cannot use all of the object: " + cause);
}

class HeaderCheck {
public:
  explicit HeaderCheck(const ObjectFile& object) : object_(object), elf_(object.bytes()) {
    gelf_getehdr(elf_.get(), &header_);
    for (Elf_Scn* section = elf_getscn(elf_.get(), 0); section != nullptr;
         section = elf_getscn(elf_.get(), sections_.size())) {
      gelf_getshdr(section, &sections_.emplace_back());
    }
  }

  /// Empty for none.
  std::string find_problem() const {
    if (header_.e_type == ET_CORE) {
      return "e_type is ET_CORE";
    }
    if (sections_.empty() || header_.e_shoff == 0) {
      return "it has no section headers";
    }
    if (header_.e_shentsize != size_of(ELF_T_SHDR)) {
      return fmt::format("e_shentsize is {}, not {}", header_.e_shentsize, size_of(ELF_T_SHDR));
    }
    std::size_t names = 0;
    if (elf_getshdrstrndx(elf_.get(), &names) != 0 || !is_string_table(names)) {
      return "e_shstrndx does not name a section of type SHT_STRTAB";
    }
    for (std::size_t index = 1; index < sections_.size(); ++index) {
      if (const std::string problem = problem_of(sections_[index], sections_[names].sh_size);
          !problem.empty()) {
        return fmt::format("section {} ({}) {}", index,
                           printable(object_.sections().at(index).name), problem);
      }
    }
    return "";
  }

private:
  std::size_t size_of(Elf_Type type) const { return gelf_fsize(elf_.get(), type, 1, EV_CURRENT); }
  bool is_string_table(std::size_t index) const {
    return index < sections_.size() && sections_[index].sh_type == SHT_STRTAB;
  }

  std::string problem_of(const GElf_Shdr& section, std::uint64_t names_size) const {
    const auto wrong_size = [&](Elf_Type type) {
      return section.sh_entsize == size_of(type)
                 ? ""
                 : fmt::format("has sh_entsize {}, not {}", section.sh_entsize, size_of(type));
    };
    if (section.sh_name >= names_size) {
      return "has its name outside the string table";
    }
    if (section.sh_link >= sections_.size()) {
      return fmt::format("has sh_link {}, which is no section", section.sh_link);
    }
    switch (section.sh_type) {
    case SHT_SYMTAB:
      if (section.sh_size != 0 && section.sh_info * size_of(ELF_T_SYM) > section.sh_size) {
        return fmt::format("has sh_info {}, which is more local symbols than it holds",
                           section.sh_info);
      }
      return is_string_table(section.sh_link) ? wrong_size(ELF_T_SYM)
                                              : "does not link to a section of type SHT_STRTAB";
    case SHT_NULL:
      return (section.sh_flags & SHF_EXECINSTR) != 0 ? "is code, but has the type SHT_NULL" : "";
    case SHT_REL:
      return wrong_size(ELF_T_REL);
    case SHT_RELA:
      return wrong_size(ELF_T_RELA);
    case compact_relocations: // A compiler's object is for a linker, which may well know them.
      return object_.is_from_toolchain() ? "" : "holds CREL relocations";
    default:
      return section.sh_type > SHT_NUM && section.sh_type < SHT_LOOS
                 ? fmt::format("has the unknown type {}", section.sh_type)
                 : "";
    }
  }

  const ObjectFile& object_;
  ElfHandle elf_;
  GElf_Ehdr header_{};
  std::vector<GElf_Shdr> sections_;
};

bool advances_by_eight_bytes(const Fde& fde) {
  try {
    for (ByteReader reader(fde.instructions, fde.cie->section->order); !reader.at_end();) {
      if (read_cfi_instruction(reader, *fde.cie, fde.range.begin).name == "MIPS_advance_loc8") {
        return true;
      }
    }
  } catch (const MalformedData&) {
    return false; // The check of the rows says so.
  }
  return false;
}

} // namespace

void lint_for_debuggers(Linter& linter) {
  const ObjectFile& object = linter.object();
  if (const std::string problem = HeaderCheck(object).find_problem(); !problem.empty()) {
    refuse_for_gdb(linter, problem);
  }
  // GDB takes any other type for ET_REL, and may then misplace the symbols.
  if (const std::uint64_t type =
          load_unsigned(object.bytes().subspan(EI_NIDENT, 2), object.byte_order());
      type == ET_NONE || type > ET_CORE) {
    linter.report("malformed-elf", Severity::object,
                  fmt::format("e_type is {}, not ET_REL, ET_EXEC or ET_DYN", type));
  }
  for (const ObjectSection& section : object.sections()) {
    if (section.is_code() && section.range.size() != 0 && !section.is_allocated()) {
      refuse_for_gdb(linter, fmt::format("{} lacks SHF_ALLOC, so no address is taken to lie in it",
                                         printable(section.name)));
    }
  }
  if (object.cfi().has_indirect_addresses()) {
    refuse_for_gdb(linter, "an FDE's address is indirect, which stops GDB with an internal error");
  }
  if (!object.abi().has_delay_slots &&
      std::ranges::any_of(object.cfi().fdes(), advances_by_eight_bytes)) {
    refuse_for_gdb(linter, "it does not know DW_CFA_MIPS_advance_loc8 on this target");
  }
}

} // namespace jitrig
