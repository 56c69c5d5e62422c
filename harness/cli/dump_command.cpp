#include "harness/cli/child_pool.hpp"
#include "harness/cli/gate.hpp"
#include "harness/cli/rerun.hpp"
#include "harness/cli/shard.hpp"
#include "harness/explain/dump/examiner.hpp"
#include "harness/explain/dump/packages.hpp"
#include "harness/report/coverage.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/packed_results.hpp"
#include "harness/report/verdict.hpp"

#include <algorithm>
#include <deque>
#include <set>
#include <thread>
#include <unistd.h>
#include <utility>

namespace jitrig {
namespace {

class DumpCommand final : public Command {
public:
  std::string summary() const override {
    return "Print the functions, unwind rows and lines of objects, and report what is wrong";
  }

  std::vector<Option> options() override {
    DumpOptions& parts = options_.parts;
    return reporter_.with_options(gate_.with_options({
        {"OBJECT", &paths_, "FILE",
         "Debug objects, libraries, programs, archives, jitdumps or folders", true},
        {"--functions", &parts.functions, "",
         "Print the functions. Naming any part leaves out the others"},
        {"--rows", &parts.rows, "", "Print the unwind rows, in readelf's notation"},
        {"--opcodes", &parts.opcodes, "", "Print the instructions that build the rows"},
        {"--lines", &parts.lines, "", "Print the line tables"},
        {"--profile", &options_.profile, "",
         "Print the rows that the instructions themselves imply"},
        {"--lint", &options_.lint, "",
         "Report what is malformed, and rows that the instructions contradict"},
        {"--suggest", &options_.suggest, "",
         "Print directives for the rows that are contradicted; implies --lint"},
        {"--at", &options_.addresses, "ADDRESS,...",
         "Print the row that the unwinder finds at these addresses"},
        {"--function", &parts.only, "GLOB",
         "Only these functions: by symbol, by C++ name, or by address if they have no name"},
        {"--exclude", &excluded_, "GLOB", "Leave out the files and folders with this name or path"},
        {"--require", &required_, "READER,...", "It is a fault if code has no table for these",
         false, reader_names(all_readers)},
        {"--preserves", &conventions_, "GLOB=REGISTERS",
         "These functions preserve just these registers"},
        {"--min-coverage", &min_coverage_, "PERCENT",
         "Fail if fewer of the instructions are proved or wrong"},
        {"--code", &options_.code, "FILE",
         "The code of NOBITS text (default: NAME.text.bin beside NAME.elf)"},
        {"--target", &target_, "TARGET", "The target that the object must be for"},
        {"--shard", &shard_, "I/N", "Only the I-th of N equal parts of the files"},
        {"-j,--jobs", &jobs_, "N", "Files at a time; by default, one on each core"},
    }));
  }

  int run() override {
    given_options_ = given_options(
        *this, *make_dump_command(),
        {"--shard", "--jobs", "--function", "--baseline", "--exclude", "--min-coverage"});
    options_.abi = target_.empty() ? nullptr : &require_target(target_).abi;
    gate_.prepare(reporter_);
    if (!reporter_.begin()) {
      return exit_status::held;
    }
    const std::vector<std::filesystem::path> files = list_files();
    complete_options();
    reporter_.remove_old_reports();
    packages_ = find_packages(files);
    std::vector<Result> results =
        options_.is_among_many
            ? examine_in_parallel(files)
            : examine_file(files.front(), files.front().filename(), options_,
                           [&](std::string_view text) { reporter_.print(text); });
    if (!options_.is_among_many) {
      results.front().package = packages_.front();
      results.front().rerun = rerun_command(files.front());
    }
    std::string notes =
        gate_.settle(results, {.is_narrowed = !options_.parts.only.empty()}, options_.lint);
    const std::string shortfall = require_coverage(results, {.coverage = min_coverage_});
    notes += options_.is_among_many && !shortfall.empty() ? shortfall + ".\n" : "";
    if (options_.is_among_many) {
      reporter_.survey(results);
    } else {
      reporter_.show(results.front());
    }
    reporter_.print(notes);
    const int status = reporter_.finish(results);
    const auto is_unmatched = [](const Result& result) { return result.functions.empty(); };
    if (options_.is_among_many && !options_.parts.only.empty() &&
        std::ranges::all_of(results, is_unmatched)) {
      throw Error("no function matches " + printable(join(options_.parts.only, " or ")));
    }
    return status;
  }

private:
  void complete_options() {
    DumpOptions& parts = options_.parts;
    for (const Reader reader : every_reader) {
      if (std::ranges::count(required_, reader_name(reader), to_lower) != 0) {
        options_.required |= reader_bit(reader);
      }
    }
    std::ranges::transform(conventions_, std::back_inserter(options_.conventions),
                           parse_convention);
    options_.lint |=
        options_.suggest || !required_.empty() || !conventions_.empty() || min_coverage_ != 0;
    if (!(parts.functions || parts.rows || parts.opcodes || parts.lines || options_.lint ||
          options_.profile) &&
        options_.addresses.empty()) {
      parts.functions = parts.rows = parts.opcodes = parts.lines = options_.lint = true;
    }
    if (options_.is_among_many && !options_.code.empty()) {
      throw Error("--code is for one object");
    }
  }

  bool is_excluded(const std::filesystem::path& path) const {
    return std::ranges::any_of(excluded_, [&](const std::string& glob) {
      return matches_glob(glob, path) || matches_glob(glob, path.filename());
    });
  }

  /// In a folder, links are passed over, and so are files of other kinds.
  std::vector<std::filesystem::path> list_files() {
    std::vector<std::filesystem::path> files;
    options_.is_among_many =
        paths_.size() > 1 || !shard_.empty() || kind_of_file(paths_.front()) == FileKind::archive;
    for (const std::string& path : paths_) {
      if (is_excluded(path)) {
        options_.is_among_many = true;
      } else if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
        options_.is_among_many = true;
        add_folder(path, files);
      } else {
        files.emplace_back(path);
      }
    }
    keep_shard(files, shard_);
    return files;
  }

  /// What cannot be read is listed too, so that it costs an ERROR and is not missed.
  void add_folder(const std::filesystem::path& folder,
                  std::vector<std::filesystem::path>& files) const {
    std::error_code error;
    const std::set<std::filesystem::directory_entry> entries(
        std::filesystem::directory_iterator(folder, error), {});
    if (error) {
      files.push_back(folder);
    }
    for (const std::filesystem::directory_entry& entry : entries) {
      if (is_excluded(entry)) {
        continue;
      }
      const std::filesystem::file_type type = entry.symlink_status(error).type();
      if (type == std::filesystem::file_type::directory) {
        add_folder(entry, files);
      } else if (type == std::filesystem::file_type::regular &&
                 (kind_of_file(entry) != FileKind::other ||
                  access(entry.path().c_str(), R_OK) != 0)) {
        files.push_back(entry);
      }
    }
  }

  std::string rerun_command(const std::filesystem::path& file) const {
    std::vector<std::string> words = given_options_;
    words.insert(words.begin(), "dump");
    words.push_back(file.string().starts_with('-') ? "./" / file : file);
    return file.is_absolute() && options_.code.empty() ? pasteable_command(words)
                                                       : pasteable_command_here(words);
  }

  /// In a child: the text, a zero, and the packed results.
  std::string examine_one(const std::filesystem::path& file) const {
    std::string text;
    std::vector<Result> results =
        examine_file(file, file, options_, [&](std::string_view part) { text += part; });
    for (Result& result : results) {
      result.rerun = rerun_command(file);
      if (!reporter_.writes_reports() && !reporter_.style().verbose) {
        result.unchecked = {};
        result.unchecked_names = {};
      }
      if (!gate_.has_baseline() && options_.parts.only.empty()) {
        std::erase_if(result.functions,
                      [](const FunctionReport& one) { return one.suggestion.empty(); });
      }
    }
    std::erase(text, '\0');
    return text + '\0' + pack_results(std::move(results));
  }

  std::vector<Result> examine_in_parallel(const std::vector<std::filesystem::path>& files) {
    // They wait compressed, since each child starts with all of its parent's memory.
    std::vector<std::string> answers(files.size());
    std::size_t done = 0;
    const auto on_end = [&](std::size_t job, const JobEnd& end) {
      const std::string_view answer = end.answer;
      const std::size_t split = answer.find('\0');
      if (!end.process.succeeded() || split == std::string_view::npos) {
        answers[job] = pack_results(
            {{.scenario = files[job], .reason = "jitrig could not finish it\n" + end.output}});
      } else {
        answers[job] = answer.substr(split + 1);
        reporter_.print(answer.substr(0, split));
      }
      if (++done; reporter_.is_terminal()) {
        const std::string count = fmt::format("{} of {} files", done, files.size());
        reporter_.print((done < files.size() ? count : std::string(count.size(), ' ')) + '\r');
      }
    };
    const int signal = run_in_children(
        {.job_count = files.size(),
         .at_once = jobs_ != 0 ? jobs_ : std::max(1U, std::thread::hardware_concurrency()),
         .work = [&](std::size_t job) { return examine_one(files[job]); },
         .on_end = on_end});
    if (signal != 0) {
      throw Interrupted{signal};
    }
    // A vector that grew would hold them twice.
    std::deque<Result> unpacked;
    for (std::size_t job = 0; job < files.size(); ++job) {
      unpack_results(std::exchange(answers[job], {}), [&](Result result) {
        result.package = packages_[job];
        unpacked.push_back(std::move(result));
      });
    }
    std::vector<Result> results;
    results.reserve(unpacked.size());
    for (; !unpacked.empty(); unpacked.pop_front()) {
      results.push_back(std::move(unpacked.front()));
    }
    return results;
  }

  std::vector<std::string> paths_;
  std::vector<std::string> excluded_;
  std::vector<std::string> required_;
  std::vector<std::string> conventions_;
  double min_coverage_ = 0;
  std::vector<std::string> packages_; ///< One for each file.
  std::string target_;
  std::string shard_;
  std::uint64_t jobs_ = 0;
  ExaminerOptions options_;
  std::vector<std::string> given_options_;
  Gate gate_;
  Reporter reporter_;
};

} // namespace

std::unique_ptr<Command> make_dump_command() { return std::make_unique<DumpCommand>(); }

} // namespace jitrig
