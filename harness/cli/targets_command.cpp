#include "harness/cli/own_engine.hpp"
#include "harness/cli/reporter.hpp"
#include "harness/cli/tool_options.hpp"
#include "harness/engine/launch.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/table.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

namespace jitrig {
namespace {

std::string disassembly_gap(const Target& target) {
  constexpr Address origin = 0x10000;
  const auto assembler = target.assembler(origin);
  assembler->nop();
  return target.decoder()->disassemble(assembler->finish().bytes, origin | target.abi.mode_bits)
             ? ""
             : "the installed Capstone does not know the target, so listings show bytes only";
}

std::string compiler_gap() {
  std::vector<std::string> packages;
  if (!find_program({"clang-19", "clang"})) {
    packages.emplace_back("clang-19");
  }
  if (!find_program({"ld.lld-19", "ld.lld"})) {
    packages.emplace_back("lld-19");
  }
  return packages.empty() ? "" : "assembly and C in scenarios: install " + join_as_prose(packages);
}

std::string own_qemu_version(const OwnEngine& engine) {
  std::string version;
  std::ifstream(engine.qemu_folder / "VERSION") >> version;
  return version;
}

/// Numbers each distinct reason, in the order of first use.
class GapNotes {
public:
  TableCell cell(const std::string& gap, const std::string& otherwise) {
    if (gap.empty()) {
      return {otherwise.empty() ? "yes" : otherwise, Tone::good};
    }
    const auto index = static_cast<std::size_t>(std::ranges::find(notes_, gap) - notes_.begin());
    if (index == notes_.size()) {
      notes_.push_back(gap);
    }
    return {fmt::format("no ({})", index + 1), Tone::caution};
  }

  std::string text() const {
    std::string lines = notes_.empty() ? "" : "\n";
    for (std::size_t i = 0; i < notes_.size(); ++i) {
      lines += fmt::format("({}) {}\n", i + 1, harmless_line(notes_[i]));
    }
    return lines;
  }

private:
  std::vector<std::string> notes_;
};

class TargetsCommand final : public Command {
public:
  std::string summary() const override {
    return "Show what works here, and what to install for the rest";
  }

  std::vector<Option> options() override {
    return with_tool_options({{"--target", &targets_, "TARGET,...", "By default, every one"},
                              {"--list", &lists_, "", "Print only the names"},
                              color_option(color_)},
                             debuggers_, qemu_directory_);
  }

  int run() override {
    const std::vector<const Target*> targets = require_targets(targets_);
    if (lists_) {
      for (const Target* target : targets) {
        fmt::print("{}\n", target->abi.name);
      }
    } else {
      require_named_tools(debuggers_, qemu_directory_);
      print_support(targets);
    }
    return exit_status::held;
  }

private:
  void print_support(const std::vector<const Target*>& targets) const {
    const DebuggerProbe gdb = probe_debugger(DebuggerKind::gdb, targets, debuggers_);
    const DebuggerProbe lldb = probe_debugger(DebuggerKind::lldb, targets, debuggers_);
    Table table(1);
    for (const char* title :
         {"target", "check", "QEMU", "Unicorn", "GDB", "LLDB", "Capstone", "clang"}) {
      table[0].push_back({title, Tone::strong});
    }
    GapNotes notes;
    const OwnEngine own = own_engine();
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const Target& target = *targets[i];
      const auto engine_gap = [&](EngineKind kind) {
        return why_unavailable(target, kind, qemu_directory_).value_or("");
      };
      table.push_back(
          {{target.abi.name},
           notes.cell(why_own_engine_is_missing(target, own).value_or(""), own_qemu_version(own)),
           notes.cell(engine_gap(EngineKind::qemu),
                      qemu_version(target, qemu_directory_).value_or("")),
           notes.cell(engine_gap(EngineKind::unicorn), unicorn_version()),
           notes.cell(gdb.gaps[i], gdb.version),
           notes.cell(lldb.gaps[i], lldb.version),
           notes.cell(disassembly_gap(target), ""),
           notes.cell(compiler_gap(), "")});
    }
    fmt::print("{}{}", format_table(table, console_style(stdout, color_)), notes.text());
  }

  std::vector<std::string> targets_;
  bool lists_ = false;
  std::string color_ = "auto";
  DebuggerPrograms debuggers_;
  std::filesystem::path qemu_directory_;
};

} // namespace

std::unique_ptr<Command> make_targets_command() { return std::make_unique<TargetsCommand>(); }

} // namespace jitrig
