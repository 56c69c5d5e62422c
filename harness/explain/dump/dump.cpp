#include "harness/explain/dump/dump.hpp"

#include "harness/explain/audit/function_names.hpp"
#include "harness/explain/dump/row_table.hpp"
#include "harness/object/tables/lsda.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/cfi/listing.hpp"
#include "harness/unwind/exidx/exidx_unwinder.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/sframe/sframe_table.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <set>

namespace jitrig {
namespace {

constexpr std::size_t output_chunk = std::size_t{64} << 10U;

class Dumper {
public:
  Dumper(const ObjectFile& object, const DumpOptions& options, const TextSink& sink)
      : object_(object), options_(options), sink_(sink), table_(object.abi()) {}

  std::vector<Finding> run() {
    if (options_.functions) {
      write_functions();
    }
    if (options_.rows) {
      write_rows();
    }
    if (options_.opcodes) {
      write_opcodes();
    }
    if (options_.lines) {
      write_lines();
    }
    sink_(text_);
    return std::move(findings_);
  }

private:
  void flush_if_full() {
    if (text_.size() >= output_chunk) {
      sink_(text_);
      text_.clear();
    }
  }

  void write(std::string_view text) {
    text_ += text;
    flush_if_full();
  }

  void write_malformed(const char* code, const std::string& message) {
    write("malformed: " + message + '\n');
    if (findings_.size() < max_cfi_problems) {
      findings_.push_back({.code = code, .severity = Severity::object, .message = message});
    }
  }

  /// Such as "hot:" or "hot+0x10:", on a line of its own; nothing where there is no symbol.
  void write_label(Address address) {
    if (const FunctionSymbol* function = object_.function_at(address)) {
      text_ += printable(function->name);
      text_ += address == function->range.begin
                   ? ":\n"
                   : fmt::format("+{:#x}:\n", address - function->range.begin);
    }
  }

  template <typename Entry, typename Visitor>
  void for_each_selected(const std::vector<Entry>& entries, const Visitor& visit) {
    for (const Entry& entry : entries) {
      if (options_.chooses(object_, entry.range.begin)) {
        visit(entry);
        write("\n");
      }
    }
  }

  void write_functions() {
    write(fmt::format("Functions ({})\n\n", object_.abi().name));
    for (const FunctionSymbol& function : object_.functions()) {
      if (options_.chooses(object_, function.range.begin)) {
        write(fmt::format("{:#x}..{:#x} {:>8}  {}{}{}\n", function.range.begin, function.range.end,
                          function.range.size(), printable(function.name),
                          function.mode != 0 ? "  (mode bit)" : "",
                          function.sized ? "" : "  (size inferred)"));
      }
    }
    write("\n");
  }

  /// Parses no format string, which would cost as much as the FDE's rows do.
  void write_title(const Fde& fde) {
    const CfiSection& section = *fde.cie->section;
    std::array<char, 128> line{};
    char* end =
        fmt::format_to(line.data(), FMT_COMPILE("FDE at {}+0x{:x}: 0x{:x}..0x{:x}{}\n"),
                       section.name, section.offset_of(fde.bytes), fde.range.begin, fde.range.end,
                       std::string_view(fde.cie->signal_frame ? ", signal frame" : ""));
    text_.append(line.data(), end - line.data());
  }

  void write_rows() {
    write("Rows\n\n");
    const std::function<void()> flush = [this] { flush_if_full(); };
    for_each_selected(object_.cfi().fdes(), [&](const Fde& fde) {
      write_label(fde.range.begin);
      write_title(fde);
      try {
        table_.write(fde, text_, flush);
      } catch (const MalformedData& error) {
        write_malformed("malformed-cfi", error.what());
      }
      if (fde.lsda != 0) {
        write_lsda(fde.range.begin);
      }
    });
    for (const std::string& problem : object_.cfi().problems()) {
      write_malformed("malformed-cfi", problem);
    }
    for_each_selected(object_.exidx().entries(), [&](const ExidxEntry& entry) {
      write_row(entry);
      write_lsda(entry.range.begin);
    });
    const SframeTable sframe = read_sframe_table(object_);
    for_each_selected(sframe.functions, [&](const SframeFunction& function) {
      write_label(function.range.begin);
      write(fmt::format("SFrame entry, version {}: {:#x}..{:#x}{}\n", sframe.version,
                        function.range.begin, function.range.end,
                        function.block_size != 0
                            ? fmt::format(", again every {} bytes", function.block_size)
                            : ""));
      for (const Row& row : function.rows) {
        write(fmt::format("{:0{}x} {}\n", row.range.begin, object_.abi().address_size * 2,
                          notation(object_.abi(), row)));
      }
    });
    if (!sframe.problem.empty()) {
      write_malformed("malformed-sframe", sframe.problem);
    }
  }

  void write_lsda(Address function) {
    try {
      if (const std::optional<Lsda> lsda = lsda_at(object_, function)) {
        write(fmt::format("LSDA at {:#x}{}\n", lsda->address,
                          lsda->call_sites.empty() ? ": no call may throw" : ""));
        for (const auto& [range, pad, catches] : lsda->call_sites) {
          write(fmt::format(
              "  {:#x}..{:#x} {}\n", range.begin, range.end,
              pad == 0 ? "lets an exception pass"
                       : fmt::format("lands at {:#x} to {}", pad, catches ? "catch" : "clean up")));
        }
      }
    } catch (const MalformedData& error) {
      write_malformed("malformed-lsda",
                      fmt::format("the LSDA for {:#x}: {}", function, error.what()));
    }
  }

  void write_row(const ExidxEntry& entry) {
    write_label(entry.range.begin);
    write(fmt::format(".ARM.exidx entry at {:#x}: {:#x}..{:#x}, at call sites\n", entry.place,
                      entry.range.begin, entry.range.end));
    const std::variant<Row, UnwindStop> row = exidx_row(object_, entry);
    if (const auto* stop = std::get_if<UnwindStop>(&row); stop == nullptr) {
      table_.write(std::get<Row>(row), text_);
    } else if (stop->reason == UnwindStop::Reason::malformed) {
      write_malformed("malformed-exidx", stop->detail);
    } else {
      write("cannot unwind\n");
    }
  }

  void write_opcodes() {
    write("Opcodes\n\n");
    std::set<const Cie*> listed;
    for_each_selected(object_.cfi().fdes(), [&](const Fde& fde) {
      if (listed.insert(fde.cie).second) {
        write(list_entry(*fde.cie) + '\n');
      }
      write_label(fde.range.begin);
      write(list_entry(fde));
    });
    for_each_selected(object_.exidx().entries(), [&](const ExidxEntry& entry) {
      write_label(entry.range.begin);
      write(list_entry(object_, entry));
    });
  }

  void write_lines() {
    write("Lines\n\n");
    const LineTable& lines = object_.lines();
    for (const LineRow& row : lines.rows) {
      if (options_.chooses(object_, row.address - (row.ends_sequence ? 1 : 0))) {
        write(fmt::format("{:0{}x}", row.address, object_.abi().address_size * 2));
        write(row.ends_sequence
                  ? " end of sequence\n"
                  : fmt::format(" {}:{}{}\n", printable(lines.files[row.file]), row.line,
                                row.is_statement ? "" : "  (no statement)"));
      }
    }
    for (const std::string& error : lines.errors) {
      write_malformed("malformed-line-table", error);
    }
    write("\n");
  }

  const ObjectFile& object_;
  const DumpOptions& options_;
  const TextSink& sink_;
  RowTableWriter table_;
  std::string text_;
  std::vector<Finding> findings_;
};

} // namespace

bool DumpOptions::chooses(const ObjectFile& object, Address address) const {
  if (only.empty()) {
    return true;
  }
  return std::ranges::any_of(
      only, [&](const std::string& glob) { return names_function_at(glob, object, address); });
}

bool DumpOptions::may_choose_nameless_code() const {
  return only.empty() || std::ranges::any_of(only, [](const std::string& glob) {
           return glob == "*" || glob.starts_with("0x");
         });
}

std::vector<Finding> dump_object(const ObjectFile& object, const DumpOptions& options,
                                 const TextSink& sink) {
  return Dumper(object, options, sink).run();
}

} // namespace jitrig
