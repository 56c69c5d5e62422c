#include "emitters/library/debug_writer.hpp"

#include "emitters/library/refusal.hpp"
#include "emitters/library/scope_writer.hpp"
#include "emitters/library/source_checker.hpp"

namespace jitrig::emit {
namespace {

class DebugWriter {
public:
  DebugWriter(const Abi& abi, const Options& options, std::size_t function_count,
              DebugSections& sections)
      : abi_(abi), options_(options), sections_(sections),
        entries_(abi, options.dwarf_version, sections.info, sections.abbrev,
                 96 + 48 * function_count),
        line_(abi, sections.line, 96 + 48 * function_count) {}

  void write(std::span<const Function* const> functions) {
    while (!functions.empty()) {
      std::size_t count = 1;
      while (count < functions.size() && share_unit(*functions[count - 1], *functions[count])) {
        ++count;
      }
      if (const Unit unit = functions.first(count); !main_file(*unit.front()).empty()) {
        const FileTable files(unit, options_.dwarf_version);
        write_unit(unit, files);
        write_line_program(abi_, options_, unit, files, line_);
      }
      functions = functions.subspan(count);
    }
    entries_.finish();
  }

private:
  Address start_of(const Function& function) const { return abi_.without_mode(function.address); }
  Address end_of(const Function& function) const { return start_of(function) + function.size; }

  bool share_unit(const Function& first, const Function& second) const {
    return start_of(second) - end_of(first) <= options_.max_padding &&
           main_file(first) == main_file(second);
  }

  void write_unit_header() {
    ByteWriter& out = entries_.out();
    out.u16(options_.dwarf_version);
    if (options_.dwarf_version >= 5) {
      out.u8(dw::ut_compile);
      out.u8(abi_.address_size);
      out.u32(0);
    } else {
      out.u32(0);
      out.u8(abi_.address_size);
    }
  }

  void write_unit(Unit unit, const FileTable& files) {
    const std::size_t unit_offset = entries_.out().size();
    const std::size_t mark = entries_.out().begin_length();
    write_unit_header();
    entries_.begin(dw::tag_compile_unit, true);
    entries_.name(main_file(*unit.front()));
    entries_.attribute(dw::at_producer, dw::form_string).c_string("jitrig");
    // GDB guesses at a prologue, and breaks after it, in every language but assembly.
    entries_.attribute(dw::at_language, dw::form_data2)
        .u16(std::ranges::any_of(unit, marks_prologue) ? dw::lang_c : dw::lang_assembler);
    entries_.section_offset(dw::at_stmt_list, line_.size());
    if (!options_.directory.empty()) {
      entries_.attribute(dw::at_comp_dir, dw::form_string).c_string(options_.directory);
    }
    entries_.code_range(start_of(*unit.front()), end_of(*unit.back()));
    entries_.end();
    for (const Function* function : unit) {
      write_function(*function, start_of(*unit.front()), files);
    }
    if (scopes_) {
      scopes_->end_unit(unit_offset);
    }
    entries_.end_children();
    entries_.out().end_length(mark);
  }

  void write_function(const Function& function, Address unit_start, const FileTable& files) {
    const bool has_children = !function.scopes.empty() || !function.variables.empty();
    entries_.begin(dw::tag_subprogram, has_children);
    entries_.name(function.name);
    entries_.attribute(dw::at_external, dw::form_flag).u8(1);
    entries_.code_range(start_of(function), end_of(function));
    if (has_children && options_.dwarf_version >= 3 && function.has_rows) {
      entries_.expression(dw::at_frame_base, std::array{dw::op_call_frame_cfa});
    }
    entries_.end();
    if (has_children) {
      if (!scopes_) {
        scopes_ = std::make_unique<ScopeWriter>(abi_, entries_, sections_);
      }
      scopes_->write_children(function, unit_start, files);
    }
  }

  const Abi& abi_;
  const Options& options_;
  DebugSections& sections_;
  EntryWriter entries_;
  ByteWriter line_;
  std::unique_ptr<ScopeWriter> scopes_; ///< Most objects need none.
};

} // namespace

Error write_debug_sections(const Abi& abi, std::span<const Function* const> functions,
                           const Options& options, DebugSections& sections) {
  if (Error error = check_source_level(abi, functions, options.dwarf_version)) {
    return error;
  }
  DebugWriter(abi, options, functions.size(), sections).write(functions);
  if (std::max({sections.info.size(), sections.line.size(), sections.ranges.size(),
                sections.locations.size()}) > max_dwarf_section_size) {
    return {ErrorCode::too_large, "the debug information is over 4 GiB"};
  }
  return {};
}

} // namespace jitrig::emit
