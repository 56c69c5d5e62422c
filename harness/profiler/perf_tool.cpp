#include "harness/profiler/perf_tool.hpp"

#include "harness/support/error.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <ranges>

namespace jitrig {
namespace {

constexpr const char* injected_name = "injected.data";

/// Takes the text up to `end` from the front.
std::string_view take_until(std::string_view& text, std::string_view end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), taken.size() + end.size()));
  return taken;
}

std::uint64_t hex_of(std::string_view word) {
  return parse_unsigned(word.substr(word.starts_with("0x") ? 2 : 0), 16).value_or(0);
}

/// perf gives a caller by its offset in a file, so its own list of mappings is needed to place it.
class PerfMappings {
public:
  /// From "PERF_RECORD_MMAP2 1/1: [0x1000(0x2000) @ 0 00:00 0 0]: r-xp /a/file".
  void add(std::string_view line) {
    take_until(line, "[");
    const Address start = hex_of(take_until(line, "("));
    const std::uint64_t size = hex_of(take_until(line, ") @ "));
    const std::uint64_t offset = hex_of(take_until(line, " "));
    take_until(line, "]: ");
    if (take_until(line, " ").find('x') != std::string_view::npos) {
      by_file_[std::string(line)].push_back({start, {offset, offset + size}});
    }
  }

  /// An address that is in no file, or is in a perf map, is given as it is.
  Address place(const std::string& file, std::uint64_t offset) const {
    const auto found = by_file_.find(file);
    if (found != by_file_.end()) {
      for (const Mapping& mapping : found->second | std::views::reverse) {
        if (mapping.in_file.contains(offset)) {
          return mapping.start + (offset - mapping.in_file.begin);
        }
      }
    }
    return offset;
  }

private:
  struct Mapping {
    Address start = 0;
    AddressRange in_file{};
  };

  std::map<std::string, std::vector<Mapping>> by_file_;
};

/// From "11a9 main (/a/file)". The name may hold anything.
PerfFrame read_perf_frame(std::string_view line, const PerfMappings& mappings) {
  const std::uint64_t offset = hex_of(take_until(line, " "));
  const std::size_t in_folder = line.rfind(" (/");
  const std::size_t split =
      std::min(in_folder != line.npos ? in_folder : line.rfind(" ("), line.size());
  const std::string_view symbol = line.substr(0, split);
  const std::string_view file = line.substr(std::min(split + 2, line.size()));
  PerfFrame frame{.symbol = std::string(symbol == "[unknown]" ? "" : symbol),
                  .file = std::string(file.substr(0, file.size() - 1))};
  frame.address = mappings.place(frame.file, offset);
  return frame;
}

} // namespace

PerfTool::Output PerfTool::run(std::vector<std::string> arguments) const {
  const std::string command = arguments.front();
  arguments.insert(arguments.begin(), {program_, "--no-pager", "--buildid-dir", "/dev/null"});
  ProgramOutput ran =
      run_program({.arguments = std::move(arguments),
                   .directory = folder_,
                   .environment = {"PERF_CONFIG=/dev/null", "DEBUGINFOD_URLS", "LC_ALL=C"}});
  if (!ran.end.succeeded()) {
    throw Error(fmt::format("perf {} {}: {}", command, ran.end.describe(), trim(ran.errors)));
  }
  return {std::move(ran.output), std::move(ran.errors)};
}

void PerfTool::inject(const std::filesystem::path& data) const {
  run({"inject", "--jit", "-i", data, "-o", injected_name});
}

PerfAnswers PerfTool::unwind() const {
  const Output output =
      run({"script", "-i", injected_name, "-F", "pid,period,ip,sym,dso", "--no-inline",
           "--no-demangle", "--show-mmap-events", "--show-task-events"});
  PerfAnswers answers{.can_unwind =
                          output.complaints.find("is not supported") == std::string::npos};
  std::map<std::uint64_t, PerfMappings> by_process;
  std::vector<PerfFrame>* stack = nullptr;
  const PerfMappings* mappings = nullptr;
  for (const std::string_view whole : split(output.text, '\n')) {
    std::string_view line = trim(whole);
    if (whole.starts_with('\t') && stack != nullptr) {
      stack->push_back(read_perf_frame(line, *mappings));
      continue;
    }
    PerfMappings& own = by_process[parse_unsigned(take_until(line, " ")).value_or(0)];
    line = trim(line);
    if (line.starts_with("PERF_RECORD_MMAP")) {
      own.add(line);
    } else if (line.starts_with("PERF_RECORD_FORK")) {
      take_until(line, "):(");
      own = by_process[parse_unsigned(take_until(line, ":")).value_or(0)];
    } else if (const auto number = parse_unsigned(take_until(line, " "))) {
      stack = &answers.stacks[*number];
      mappings = &own;
    }
  }
  return answers;
}

std::map<std::uint64_t, std::string>
PerfTool::lines_in(const std::vector<std::string>& files) const {
  std::vector<std::string> names;
  for (const std::string& file : files) {
    names.push_back(std::filesystem::path(file).filename());
  }
  const Output output = run({"script", "-i", injected_name, "-F", "period,ip,srcline",
                             "--no-inline", "--hide-call-graph", "--dsos", join(names, ",")});
  std::map<std::uint64_t, std::string> lines;
  std::uint64_t number = 0;
  for (const std::string_view whole : split(output.text, '\n')) {
    std::string_view rest = trim(whole);
    if (const auto period = parse_unsigned(take_until(rest, " "));
        period && whole.starts_with("   ")) {
      number = *period;
    } else if (!trim(whole).empty()) {
      lines[number] = trim(whole);
    }
  }
  return lines;
}

} // namespace jitrig
