#include "testing/oracle/checked_run.hpp"

#include "harness/report/json.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"
#include "testing/paths.hpp"

#include <algorithm>

namespace jitrig::testing {

std::vector<Finding> CheckedRun::findings(std::string_view code) const {
  std::vector<Finding> matching;
  std::ranges::copy_if(result.findings, std::back_inserter(matching),
                       [&](const Finding& finding) { return finding.code == code; });
  return matching;
}

const FunctionReport* CheckedRun::function(std::string_view name) const {
  const auto found = std::ranges::find(result.functions, name, &FunctionReport::name);
  return found != result.functions.end() ? &*found : nullptr;
}

std::set<std::string> CheckedRun::broken_for(std::string_view reader) const {
  std::set<std::string> broken;
  for (const Finding& finding : result.findings) {
    if (!finding.is_static && finding.severity != Severity::warning &&
        std::ranges::count(finding.readers, reader) != 0) {
      broken.insert(finding.function);
    }
  }
  return broken;
}

OwnEngine built_engine() {
  return {build_directory() / "bundled-qemu", build_directory() / "jitrig-plugin.so"};
}

CheckedRun run_check(std::vector<std::string> arguments) {
  const TemporaryDirectory folder;
  const std::filesystem::path report = folder.path() / "report.json";
  arguments.insert(arguments.begin(), {jitrig_program(), "check", "--json", report});
  const ProgramOutput ran = run_program({.arguments = std::move(arguments)});
  CheckedRun run{ran.end.signal == 0 ? ran.end.exit_status : -1, ran.output, ran.errors};
  if (std::filesystem::exists(report)) {
    run.results = parse_json_report(read_text_file(report), "the report");
    run.result = run.results.at(0);
  }
  return run;
}

std::filesystem::path test_program(std::string_view name) {
  return source_directory() / "harness/check/programs" / name;
}

void run_tool(std::vector<std::string> arguments) {
  const std::string command = shell_command(arguments);
  if (const ProgramOutput ran = run_program({.arguments = std::move(arguments)});
      !ran.end.succeeded()) {
    throw Error(command + ' ' + ran.end.describe() + '\n' + ran.errors);
  }
}

void build_assembly(const Target& target, const std::string& text,
                    const std::filesystem::path& output,
                    const std::vector<std::string>& link_flags) {
  const std::string source = read_text_file(test_program("freestanding.S")) + text;
  const std::string stem = output;
  write_file(stem + ".S", source);
  std::vector<std::string> compile{"clang-19", "-c", stem + ".S", "-o", stem + ".o"};
  compile.insert(compile.end(), target.toolchain.clang_flags.begin(),
                 target.toolchain.clang_flags.end());
  run_tool(std::move(compile));
  std::vector<std::string> link{"ld.lld-19", stem + ".o", "-o", stem};
  link.insert(link.end(), target.toolchain.lld_flags.begin(), target.toolchain.lld_flags.end());
  link.insert(link.end(), link_flags.begin(), link_flags.end());
  run_tool(std::move(link));
}

void build_freestanding(const Target& target, int error, const std::filesystem::path& output,
                        const std::vector<std::string>& link_flags) {
  std::string text = "#define ERROR " + std::to_string(error) + '\n';
  for (const auto& family : std::filesystem::directory_iterator(source_directory() / "targets")) {
    if (const auto part = family.path() / "freestanding.S";
        family.is_directory() && std::filesystem::exists(part)) {
      text += read_text_file(part);
    }
  }
  build_assembly(target, text, output, link_flags);
}

} // namespace jitrig::testing
