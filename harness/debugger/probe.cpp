#include "harness/debugger/probe.hpp"

#include "harness/debugger/debugger.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

std::string package_of(DebuggerKind kind) {
  return kind == DebuggerKind::gdb ? "gdb-multiarch" : "lldb-19";
}

} // namespace

std::string_view name_of(DebuggerKind kind) {
  switch (kind) {
  case DebuggerKind::gdb:
    return "gdb";
  case DebuggerKind::lldb:
    return "lldb";
  case DebuggerKind::none:
    break;
  }
  return "none";
}

std::optional<DebuggerKind> find_debugger_kind(std::string_view name) {
  for (const DebuggerKind kind : {DebuggerKind::none, DebuggerKind::gdb, DebuggerKind::lldb}) {
    if (to_lower(name) == name_of(kind)) {
      return kind;
    }
  }
  return std::nullopt;
}

std::filesystem::path require_debugger(DebuggerKind kind, const DebuggerPrograms& programs) {
  const std::filesystem::path& chosen = kind == DebuggerKind::gdb ? programs.gdb : programs.lldb;
  if (!chosen.empty()) {
    if (const auto program = find_program({chosen.string()})) {
      return std::filesystem::absolute(*program);
    }
    throw Error(fmt::format("--{} {}: no such program", name_of(kind), chosen.string()));
  }
  // Debian names both programs after their packages.
  if (const auto program = find_program({package_of(kind), std::string(name_of(kind))})) {
    return std::filesystem::absolute(*program);
  }
  throw Unsupported(fmt::format("{} is missing: install {}", name_of(kind), package_of(kind)));
}

DebuggerProbe probe_debugger(DebuggerKind kind, std::span<const Target* const> targets,
                             const DebuggerPrograms& programs) {
  DebuggerProbe probe;
  if (kind == DebuggerKind::none) {
    probe.gaps.resize(targets.size());
    return probe;
  }
  probe.package = package_of(kind);
  try {
    probe.program = require_debugger(kind, programs);
    const TemporaryDirectory directory;
    Transcript transcript;
    const auto debugger =
        start_debugger(kind, {.programs = programs, .directory = directory.path()}, transcript);
    probe.version = debugger->version();
    for (const Target* target : targets) {
      probe.gaps.push_back(debugger->why_unsupported(*target).value_or(""));
    }
  } catch (const std::runtime_error& problem) {
    probe.gaps.assign(targets.size(), problem.what());
  }
  return probe;
}

} // namespace jitrig
