#include "harness/explain/dump/examiner.hpp"

#include "harness/code/sources/jitdump.hpp"
#include "harness/explain/audit/code_audit.hpp"
#include "harness/explain/lint/lint.hpp"
#include "harness/explain/registrations.hpp"
#include "harness/object/archive.hpp"
#include "harness/object/bytes_at_address.hpp"
#include "harness/report/coverage.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/assembly/profile_listing.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/unwinders.hpp"
#include <fmt/format.h>
#include <fstream>
#include <utility>

namespace jitrig {
namespace {

class Examiner {
public:
  Examiner(std::filesystem::path path, const ExaminerOptions& options, const TextSink& print)
      : path_(std::move(path)), options_(options), sink_(print) {}

  Result examine_path(const std::string& name, FileKind kind) {
    return conclude(name, [&](Result& result) {
      if (kind == FileKind::jitdump) {
        examine_jitdump(result);
        return;
      }
      ObjectFile object = ObjectFile::open(path_);
      object.use_debug_file(path_);
      examine(object, options_.abi, result);
    });
  }

  Result examine_member(const std::string& name, ByteView bytes) {
    return conclude(name, [&](Result& result) {
      if (has_elf_magic(bytes)) {
        examine(ObjectFile(Bytes(bytes.begin(), bytes.end())), options_.abi, result);
      }
    });
  }

private:
  Result conclude(const std::string& name, const std::function<void(Result&)>& work) {
    Result result{.scenario = name, .status = Status::pass};
    heading_ = options_.is_among_many ? printable(name) + ":\n" : "";
    has_tables_ = false;
    is_from_toolchain_ = false;
    try {
      work(result);
      if (result.functions.empty() && !options_.parts.only.empty()) {
        result.status = options_.is_among_many ? Status::unsupported : Status::error;
        result.reason = "no function matches " + printable(join(options_.parts.only, " or "));
      } else if (!options_.lint) {
        result.unchecked.emplace_back(
            "all but what was printed, because --lint was not among the parts");
      } else if (!has_tables_) {
        result.status = Status::unsupported;
        result.reason = "nothing was checked: it has no unwind table";
      } else if (is_from_toolchain_ && result.shares.proved + result.shares.wrong == 0) {
        result.status = Status::unsupported;
        result.reason = "nothing was checked: none of its instructions could be held to a row";
      }
    } catch (const Error& error) {
      const bool is_foreign =
          options_.is_among_many && dynamic_cast<const UnknownMachine*>(&error) != nullptr;
      result.status = is_foreign ? Status::unsupported : Status::error;
      result.reason = error.what();
    }
    return result;
  }

  /// Each load is examined as the object that `perf inject` would make of it.
  void examine_jitdump(Result& result) {
    const Bytes bytes = read_file(path_, max_object_size);
    const Abi& abi = options_.abi != nullptr ? *options_.abi : abi_of_jitdump(bytes);
    result.target = abi.name;
    Jitdump jitdump(abi, path_.filename(), [&](SourceFault fault) {
      result.findings.push_back(finding_of(std::move(fault)));
    });
    std::size_t bare = 0;
    for (const Publication& publication : jitdump.read(bytes, true)) {
      const std::shared_ptr<CodeUnit> unit = make_unit(abi, publication);
      Result load;
      examine(unit->object, &abi, load, true);
      for (Finding& finding : load.findings) {
        finding.function = unit->object.functions().at(0).name;
        finding.readers = {reader_name(Reader::perf)};
        result.findings.push_back(std::move(finding));
      }
      std::ranges::move(load.functions, std::back_inserter(result.functions));
      result.instructions_checked += load.instructions_checked;
      result.shares =
          total_shares(std::array{Result{.shares = result.shares}, Result{.shares = load.shares}});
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
      if (options_.parts.chooses(object, function.range.begin)) {
        result.functions.push_back(
            {std::string(function.name), function.range.begin, function.range.size()});
      }
    }
    const DumpOptions& parts = options_.parts;
    if (result.functions.empty() && !parts.may_choose_nameless_code()) {
      return;
    }
    for (const AddressRange range :
         parts.only.empty() ? std::vector<AddressRange>{} : object.fde_ranges()) {
      if (object.function_at(range.begin) == nullptr && parts.chooses(object, range.begin)) {
        result.functions.push_back({fmt::format("{:#x}", range.begin), range.begin, range.size()});
      }
    }
    // A separate debug file has no code, and would otherwise pass for a JIT's object.
    is_from_toolchain_ = object.is_from_toolchain() ||
                         (!is_from_record && object.find_section(".note.gnu.build-id") != nullptr);
    has_tables_ |=
        has_unwind_table(object) || (!is_from_toolchain_ && !object.functions().empty() &&
                                     object.find_section(".debug_line") != nullptr);
    BytesAtAddress code = read_code(object);
    result.findings = dump_object(object, options_.parts, print_);
    print_lookups(object, code);
    const auto is_selected = [&](const FunctionSymbol& function) {
      return options_.parts.chooses(object, function.range.begin);
    };
    if (options_.profile) {
      assembly::list_profiles(object, &code, is_selected, print_);
    }
    if (options_.lint) {
      Producers producers(object, path_);
      result.findings = lint_object(
          object, {expected, &code, is_from_record, &result.unchecked,
                   [&](std::optional<Address> address) { return producers.at(address); }});
      audit_code(object, code, producers,
                 {.file_name = path_.filename(),
                  .is_selected = is_selected,
                  .may_select_nameless_code = parts.may_choose_nameless_code(),
                  .is_narrowed = !parts.only.empty(),
                  .is_from_record = is_from_record,
                  .suggests = options_.suggest,
                  .required = options_.required,
                  .conventions = options_.conventions},
                 result);
    }
  }

  BytesAtAddress read_code(const ObjectFile& object) const {
    const auto section =
        std::ranges::find_if(object.sections(), [](const ObjectSection& candidate) {
          return candidate.is_code() && candidate.bytes.empty() && candidate.range.size() != 0;
        });
    const bool lacks_code = section != object.sections().end();
    if (!options_.code.empty() && !lacks_code) {
      throw Error(
          fmt::format("--code has no use: {} has no code section without bytes", path_.string()));
    }
    const std::filesystem::path beside =
        std::filesystem::path(path_).replace_extension(".text.bin");
    std::error_code ignored;
    if (options_.code.empty() && !(lacks_code && std::filesystem::exists(beside, ignored))) {
      return {};
    }
    const std::filesystem::path& path = options_.code.empty() ? beside : options_.code;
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
    for (const std::string& text : options_.addresses) {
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
      print_(fmt::format("{:#x}: {}{}\n", *address,
                         row != nullptr ? notation(object.abi(), *row)
                                        : std::get<UnwindStop>(found).detail,
                         at_calls ? " (at call sites)" : ""));
    }
  }

  std::filesystem::path path_;
  const ExaminerOptions& options_;
  const TextSink& sink_;
  std::string heading_; ///< Printed before the first text, if there is any.
  TextSink print_ = [this](std::string_view text) {
    if (!text.empty()) {
      sink_(std::exchange(heading_, "") + std::string(text));
    }
  };
  bool has_tables_ = false;
  bool is_from_toolchain_ = false;
};

} // namespace

FileKind kind_of_file(const std::filesystem::path& path) {
  std::array<char, 8> start{};
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) {
    std::ifstream(path).read(start.data(), start.size());
  }
  const ByteView bytes(reinterpret_cast<const std::uint8_t*>(start.data()), start.size());
  return has_elf_magic(bytes)       ? FileKind::elf
         : has_archive_magic(bytes) ? FileKind::archive
         : has_jitdump_magic(bytes) ? FileKind::jitdump
                                    : FileKind::other;
}

std::vector<Result> examine_file(const std::filesystem::path& path, const std::string& name,
                                 const ExaminerOptions& options, const TextSink& print) {
  Examiner examiner(path, options, print);
  if (const FileKind kind = kind_of_file(path); kind != FileKind::archive) {
    return {examiner.examine_path(name, kind)};
  }
  std::vector<Result> results;
  try {
    for_each_member(read_file(path), [&](const std::string& member, ByteView bytes) {
      results.push_back(examiner.examine_member(fmt::format("{}({})", name, member), bytes));
    });
  } catch (const Error& error) {
    results.push_back({.scenario = name, .reason = error.what()});
  }
  if (results.empty()) {
    results.push_back({.scenario = name,
                       .status = Status::unsupported,
                       .reason = "nothing was checked: it is empty"});
  }
  return results;
}

} // namespace jitrig
