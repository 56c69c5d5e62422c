#include "harness/cli/reporter.hpp"
#include "harness/code/sources/jitdump.hpp"
#include "harness/explain/dump/dump.hpp"
#include "harness/explain/lint/lint.hpp"
#include "harness/object/bytes_at_address.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/assembly/profile_listing.hpp"
#include "harness/unwind/assembly/static_check.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/unwinders.hpp"

#include <fmt/format.h>
#include <fstream>

namespace jitrig {
namespace {

class DumpCommand final : public Command {
public:
  std::string summary() const override {
    return "Print an object's functions, unwind rows and lines, and report what is malformed";
  }

  std::vector<Option> options() override {
    return reporter_.with_options({
        {"OBJECT", &path_, "FILE", "A JIT's debug object, a library, a program or a jitdump", true},
        {"--functions", &parts_.functions, "",
         "Print the functions. Naming any part leaves out the others"},
        {"--rows", &parts_.rows, "", "Print the unwind rows, in readelf's notation"},
        {"--opcodes", &parts_.opcodes, "", "Print the instructions that build the rows"},
        {"--lines", &parts_.lines, "", "Print the line tables"},
        {"--profile", &profile_, "", "Print the rows that the instructions themselves imply"},
        {"--lint", &lint_, "",
         "Report what is malformed, and rows that the instructions contradict"},
        {"--at", &addresses_, "ADDRESS,...",
         "Print the row that the unwinder finds at these addresses"},
        {"--function", &parts_.only, "GLOB", "Print only these functions"},
        {"--code", &code_path_, "FILE",
         "The code of NOBITS text (default: NAME.text.bin beside NAME.elf)"},
        {"--target", &target_, "TARGET", "The target that the object must be for"},
    });
  }

  int run() override {
    const Abi* expected = target_.empty() ? nullptr : &require_target(target_).abi;
    if (!reporter_.begin()) {
      return exit_status::held;
    }
    if (!(parts_.functions || parts_.rows || parts_.opcodes || parts_.lines || lint_ || profile_) &&
        addresses_.empty()) {
      parts_.functions = parts_.rows = parts_.opcodes = parts_.lines = lint_ = true;
    }
    Result result{.scenario = path_.filename().string()};
    try {
      if (is_jitdump()) {
        examine_jitdump(expected, result);
      } else {
        examine(ObjectFile::open(path_), expected, result);
      }
      if (result.functions.empty() && !parts_.only.empty()) {
        throw Error(fmt::format("no function matches {}", printable(join(parts_.only, " or "))));
      }
      if (!lint_) {
        result.unchecked.emplace_back(
            "all but what was printed, because --lint was not among the parts");
      }
      const bool fails = std::ranges::any_of(result.findings, [](const Finding& finding) {
        return finding.severity != Severity::warning;
      });
      result.status = fails ? Status::fail : Status::pass;
    } catch (const Error& error) {
      result.status = Status::error;
      result.reason = error.what();
    }
    reporter_.show(result);
    return reporter_.finish({&result, 1});
  }

private:
  bool is_jitdump() const {
    std::array<char, 4> start{};
    if (std::error_code ignored; std::filesystem::is_regular_file(path_, ignored)) {
      std::ifstream(path_).read(start.data(), start.size());
    }
    return has_jitdump_magic({reinterpret_cast<const std::uint8_t*>(start.data()), start.size()});
  }

  /// Each load is examined as the object that `perf inject` would make of it.
  void examine_jitdump(const Abi* expected, Result& result) {
    const Bytes bytes = read_file(path_, max_object_size);
    const Abi& abi = expected != nullptr ? *expected : abi_of_jitdump(bytes);
    result.target = abi.name;
    Jitdump jitdump(abi, path_.filename(), [&](SourceFault fault) {
      result.findings.push_back({.code = fault.code,
                                 .severity = fault.severity,
                                 .function = fault.function,
                                 .message = fault.message,
                                 .readers = reader_names(fault.readers)});
    });
    std::size_t bare = 0;
    for (const std::shared_ptr<CodeUnit>& unit : jitdump.read(bytes, true)) {
      Result load;
      examine(unit->object, &abi, load, true);
      for (Finding& finding : load.findings) {
        finding.function = unit->object.functions().at(0).name;
        finding.readers = {reader_name(Reader::perf)};
        result.findings.push_back(std::move(finding));
      }
      std::ranges::move(load.functions, std::back_inserter(result.functions));
      if (unit->has_only_names()) {
        bare += load.functions.size();
      } else {
        std::ranges::move(load.unchecked, std::back_inserter(result.unchecked));
      }
    }
    if (bare != 0) {
      result.unchecked.push_back(fmt::format("{} with no unwind table", counted(bare, "function")));
    }
  }

  void examine(const ObjectFile& object, const Abi* expected, Result& result,
               bool is_from_record = false) {
    result.target = (expected != nullptr ? *expected : object.abi()).name;
    for (const FunctionSymbol& function : object.functions()) {
      if (parts_.selects(object, function.range.begin)) {
        result.functions.push_back(
            {std::string(function.name), function.range.begin, function.range.size()});
      }
    }
    if (result.functions.empty() && !parts_.only.empty()) {
      return;
    }
    BytesAtAddress code = read_code(object);
    result.findings =
        dump_object(object, parts_, [&](std::string_view text) { reporter_.print(text); });
    print_lookups(object, code);
    const auto is_selected = [&](const FunctionSymbol& function) {
      return parts_.selects(object, function.range.begin);
    };
    if (profile_) {
      assembly::list_profiles(object, &code, is_selected,
                              [&](std::string_view text) { reporter_.print(text); });
    }
    if (lint_) {
      result.findings = lint_object(object, {expected, &code, is_from_record, &result.unchecked});
      if (!is_from_record || object.abi().mode_mask == 0) {
        assembly::compare_with_profiles(object, &code, is_selected, result);
      }
    }
  }

  BytesAtAddress read_code(const ObjectFile& object) const {
    const auto section =
        std::ranges::find_if(object.sections(), [](const ObjectSection& candidate) {
          return candidate.is_code() && candidate.bytes.empty() && candidate.range.size() != 0;
        });
    const bool lacks_code = section != object.sections().end();
    if (!code_path_.empty() && !lacks_code) {
      throw Error(
          fmt::format("--code has no use: {} has no code section without bytes", path_.string()));
    }
    const std::filesystem::path beside =
        std::filesystem::path(path_).replace_extension(".text.bin");
    std::error_code ignored;
    if (code_path_.empty() && !(lacks_code && std::filesystem::exists(beside, ignored))) {
      return {};
    }
    const std::filesystem::path& path = code_path_.empty() ? beside : code_path_;
    Bytes code = read_file(path, max_object_size);
    if (code.size() != section->range.size()) {
      throw Error(fmt::format("{} has {}, but {} has {}", path.string(),
                              counted(code.size(), "byte"), printable(section->name),
                              section->range.size()));
    }
    return {section->range.begin, std::move(code)};
  }

  void print_lookups(const ObjectFile& object, Memory& code) const {
    const std::unique_ptr<Unwinder> unwinder = make_unwinder({}, object);
    for (const std::string& text : addresses_) {
      const std::string digits = to_lower(text);
      const auto address = parse_unsigned(digits.substr(digits.starts_with("0x") ? 2 : 0), 16);
      if (!address) {
        throw Error(fmt::format("--at takes addresses in hex, not '{}'", printable(text)));
      }
      const bool at_calls = uses_arm_tables({}, object, object.abi().without_mode(*address));
      // Any return address within the code finds the row that holds at its calls.
      const FrameAddress pc =
          at_calls ? FrameAddress(ReturnAddress{*address + 2}) : InterruptedPc{*address};
      const std::variant<Row, UnwindStop> found = unwinder->find_row(pc, code);
      const Row* row = std::get_if<Row>(&found);
      reporter_.print(fmt::format("{:#x}: {}{}\n", *address,
                                  row != nullptr ? notation(object.abi(), *row)
                                                 : std::get<UnwindStop>(found).detail,
                                  at_calls ? " (at call sites)" : ""));
    }
  }

  std::filesystem::path path_;
  std::filesystem::path code_path_;
  std::string target_;
  std::vector<std::string> addresses_;
  DumpOptions parts_;
  bool profile_ = false;
  bool lint_ = false;
  Reporter reporter_;
};

} // namespace

std::unique_ptr<Command> make_dump_command() { return std::make_unique<DumpCommand>(); }

} // namespace jitrig
