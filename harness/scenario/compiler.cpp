#include "harness/scenario/compiler.hpp"

#include "emitters/library/elf_image.hpp"
#include "harness/object/object_file.hpp"
#include "harness/scenario/elf_fields.hpp"
#include "harness/support/error.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace jitrig::scenario {

namespace {

/// Room for what the linker adds: a table of offsets, and a veneer for each import.
constexpr std::uint64_t linker_slack = 512;
constexpr std::uint64_t veneer_slack = 64;

std::string find_llvm_tool(const std::string& name, std::string_view package) {
  const auto path = find_program({name + "-19", name});
  if (!path) {
    throw Unsupported(fmt::format("assembly and C need {}: install {}", name, package));
  }
  return path->string();
}

void run_tool(const std::filesystem::path& directory, std::vector<std::string> arguments) {
  const std::string tool = std::filesystem::path(arguments.front()).filename().string();
  const ProgramOutput run =
      run_program({.arguments = std::move(arguments), .directory = directory});
  if (!run.end.succeeded()) {
    throw std::invalid_argument(
        fmt::format("{} {}:\n{}", tool, run.end.describe(), trim(run.errors)));
  }
}

std::string variant_symbol(std::string name, bool upper_case) {
  for (char& each : name) {
    each = each == '-'  ? '_'
           : upper_case ? static_cast<char>(std::toupper(static_cast<unsigned char>(each)))
                        : each;
  }
  return name;
}

std::string complete_assembly(const Scenario& scenario, const guest::Function& function,
                              const SourceFunction& source) {
  const bool has_label = std::ranges::any_of(split(source.text, '\n'), [&](std::string_view line) {
    return trim(line).starts_with(function.name + ":");
  });
  const bool adds_rows = source.has_rows && source.text.find(".cfi_startproc") == std::string::npos;
  std::string before = ".text\n";
  std::string after = "\n";
  for (const std::string& variant : scenario.variants) {
    before +=
        fmt::format(".set {}, {:d}\n", variant_symbol(variant, false), variant == scenario.variant);
  }
  before += fmt::format(".globl {}\n", function.name);
  if (!has_label) {
    before += fmt::format(".type {0}, %function\n{0}:\n", function.name);
    before += adds_rows ? ".cfi_startproc\n" : "";
    after +=
        adds_rows && source.text.find(".cfi_endproc") == std::string::npos ? ".cfi_endproc\n" : "";
    after += fmt::format(".size {0}, . - {0}\n", function.name);
  }
  // The marker makes the text's first line line 1, in messages and in the line table.
  return fmt::format("{}# 1 \"{}\"\n{}{}", before, function.file, source.text, after);
}

/// One function's text on its way through clang and lld.
class Compilation {
public:
  Compilation(const Scenario& scenario, const Plan& plan, const SourceFunction& source)
      : function_(plan.program.functions.at(source.function)),
        target_(function_.instruction_set != nullptr ? *function_.instruction_set : *plan.target),
        linker_(find_llvm_tool("ld.lld", "lld-19")) {
    std::vector<std::string> command{find_llvm_tool("clang", "clang-19")};
    const auto add = [&](const std::vector<std::string>& more) {
      command.insert(command.end(), more.begin(), more.end());
    };
    add(target_.toolchain.clang_flags);
    add({"-Qunused-arguments", "-fdebug-compilation-dir=."});
    const std::filesystem::path sources = directory_.path() / "source";
    std::filesystem::create_directory(sources);
    if (source.language == SourceFunction::Language::c) {
      write_file(sources / function_.file, source.text);
      add({"-x", "c", "-O1", "-g", "-fasynchronous-unwind-tables", "-ffreestanding"});
      for (const std::string& variant : scenario.variants) {
        add({fmt::format("-D{}={:d}", variant_symbol(variant, true), variant == scenario.variant)});
      }
    } else {
      write_file(sources / function_.file, complete_assembly(scenario, function_, source));
      add({"-x", "assembler", "-gdwarf-4"});
    }
    add(source.flags);
    add({"-c", function_.file, "-o", "../code.o"});
    run_tool(sources, std::move(command));
  }

  /// The room that the code needs, and the functions whose offsets are already certain: those in
  /// the named function's section, which goes first.
  guest::CompiledCode measure() {
    Bytes file = read_file(directory_.path() / "code.o");
    const ElfFields elf(file);
    elf_flags_ = static_cast<std::uint32_t>(elf.get(elf.header("e_flags")));
    const std::size_t home = section_of_function(elf);
    first_section_ = elf.section_name(home);

    guest::CompiledCode code{.size = linker_slack};
    for (std::size_t i = 1; i < elf.section_count(); ++i) {
      const std::uint64_t flags = elf.get(elf.section(i, "sh_flags"));
      if ((flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC) {
        data_sections_.push_back(elf.section_name(i));
      }
      if ((flags & SHF_ALLOC) != 0) {
        const std::uint64_t alignment = elf.get(elf.section(i, "sh_addralign"));
        code.size += elf.get(elf.section(i, "sh_size")) + alignment;
        code.alignment = std::max(code.alignment, i == home ? alignment : 1);
      }
    }
    for (std::size_t i = 1; i < elf.symbol_count(); ++i) {
      const std::uint64_t section = elf.get(elf.symbol(i, "st_shndx"));
      if (section == SHN_UNDEF) {
        imports_.push_back(elf.symbol_name(i));
        code.size += veneer_slack;
      } else if (section == home && ELF64_ST_BIND(elf.get(elf.symbol(i, "st_info"))) != STB_LOCAL) {
        code.exports[elf.symbol_name(i)] = elf.get(elf.symbol(i, "st_value"));
      }
    }
    return code;
  }

  guest::CompiledCode::Linked link(Address origin, const guest::SymbolTable& symbols) const {
    write_file(directory_.path() / "imports.o", imports_object(symbols));
    write_file(directory_.path() / "layout.ld", linker_script(origin));
    std::vector<std::string> command{linker_, "--threads=1", "--omagic", "--no-relax",
                                     "--entry=" + function_.name};
    const std::vector<std::string>& flags = target_.toolchain.lld_flags;
    command.insert(command.end(), flags.begin(), flags.end());
    command.insert(command.end(), {"-T", "layout.ld", "code.o", "imports.o", "-o", "linked"});
    run_tool(directory_.path(), std::move(command));

    guest::CompiledCode::Linked linked{.object = read_file(directory_.path() / "linked")};
    erase_absolute_symbols(linked.object);
    const ObjectFile object(linked.object);
    linked.image = image_of(object, origin);
    for (const FunctionSymbol& symbol : object.functions()) {
      linked.functions.push_back(describe(object, symbol));
    }
    return linked;
  }

private:
  std::size_t section_of_function(const ElfFields& elf) const {
    for (std::size_t i = 1; i < elf.symbol_count(); ++i) {
      const std::uint64_t section = elf.get(elf.symbol(i, "st_shndx"));
      if (elf.symbol_name(i) == function_.name && section != SHN_UNDEF &&
          section < elf.section_count() &&
          ELF64_ST_BIND(elf.get(elf.symbol(i, "st_info"))) != STB_LOCAL) {
        return section;
      }
    }
    throw std::invalid_argument(fmt::format("the text defines no global '{}'", function_.name));
  }

  /// A script could define the names too, but only a function symbol makes the linker switch
  /// instruction sets.
  Bytes imports_object(const guest::SymbolTable& symbols) const {
    emit::ElfImage image{.type = emit::elf::et_rel};
    for (const std::string& name : imports_) {
      if (const auto found = symbols.find(name); found != symbols.end()) {
        image.symbols.push_back({.name = name, .address = found->second});
      } else if (name.starts_with("__aeabi_unwind_cpp_pr")) {
        image.symbols.push_back({.name = name}); // ARM's tables name these, and nothing calls them.
      }
    }
    Abi abi = target_.abi;
    abi.elf_flags = elf_flags_;
    Bytes file;
    emit::write_elf(abi, image, file);
    return file;
  }

  /// Names every section, because the linker may put one that it is not told of before the code.
  std::string linker_script(Address origin) const {
    std::string script = fmt::format("SECTIONS {{\n  . = {:#x};\n", origin);
    script += fmt::format("  .text : {{ *(\"{}\") *(.text .text.*) }}\n", first_section_);
    for (const std::string& name : data_sections_) {
      script += fmt::format("  {0} : {{ *({0}) }}\n", name);
    }
    return script + "  /DISCARD/ : { *(.comment) *(.note.*) }\n}\n";
  }

  /// The imports are not this object's to describe.
  static void erase_absolute_symbols(Bytes& file) {
    ElfFields elf(file);
    for (std::size_t i = 1; i < elf.symbol_count(); ++i) {
      const std::uint64_t info = elf.get(elf.symbol(i, "st_info"));
      if (elf.get(elf.symbol(i, "st_shndx")) == SHN_ABS && ELF64_ST_TYPE(info) != STT_FILE) {
        elf.set(elf.symbol(i, "st_name"), 0);
        elf.set(elf.symbol(i, "st_value"), 0);
        elf.set(elf.symbol(i, "st_info"), ELF64_ST_INFO(ELF64_ST_BIND(info), STT_NOTYPE));
      }
    }
  }

  static Bytes image_of(const ObjectFile& object, Address origin) {
    Bytes image;
    for (const ObjectSection& section : object.sections()) {
      if (section.is_allocated() && section.range.size() != 0) {
        if (section.range.begin < origin) {
          throw std::invalid_argument(
              fmt::format("the linker put {} before the code", section.name));
        }
        image.resize(std::max<std::uint64_t>(image.size(), section.range.end - origin));
        std::ranges::copy(section.bytes, image.begin() + static_cast<std::ptrdiff_t>(
                                                             section.range.begin - origin));
      }
    }
    return image;
  }

  emit::Function describe(const ObjectFile& object, const FunctionSymbol& symbol) const {
    emit::Function function{.name = std::string(symbol.name),
                            .address = symbol.range.begin,
                            .size = symbol.range.size(),
                            .file = function_.file,
                            .mode_bits = symbol.mode};
    for (const LineRow& row : object.lines().rows) {
      if (!row.ends_sequence && row.is_statement && symbol.range.contains(row.address)) {
        function.lines.push_back({.at = row.address - function.address, .line = row.line});
      }
    }
    return function;
  }

  const guest::Function& function_;
  const Target& target_;
  std::string linker_;
  TemporaryDirectory directory_;
  std::uint32_t elf_flags_ = 0;
  std::string first_section_;
  std::vector<std::string> data_sections_;
  std::vector<std::string> imports_;
};

} // namespace

guest::CompiledCode compile_function(const Scenario& scenario, const Plan& plan,
                                     const SourceFunction& source) {
  const auto compilation = std::make_shared<Compilation>(scenario, plan, source);
  guest::CompiledCode code = compilation->measure();
  code.link = [compilation](Address origin, const guest::SymbolTable& symbols) {
    return compilation->link(origin, symbols);
  };
  return code;
}

} // namespace jitrig::scenario
