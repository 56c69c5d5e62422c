#include "harness/profiler/profiler.hpp"

#include "harness/oracle/samples/comparison.hpp"
#include "harness/profiler/perf_data.hpp"
#include "harness/profiler/perf_tool.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

namespace jitrig {
namespace {

bool is_foreign_to_host(const Abi& abi) {
  utsname host{};
  uname(&host);
  return elf_facts(abi).perf.machine != host.machine;
}

/// perf keeps an addr2line running for each function whose lines it is asked for.
constexpr std::size_t max_functions_with_lines = 200;

/// The samples of one target.
class Recording {
public:
  explicit Recording(const Abi& abi) : data_(abi, folder_.path() / "perf.data") {}

  void add(const record::Process& process) {
    pids_[process.id] = process.pid;
    if (process.parent == 0) {
      data_.add_exec(process.pid, process.time);
    } else {
      data_.add_fork(process.pid, pids_[process.parent], process.time);
    }
  }

  /// `perf inject` writes its files beside the jitdump, so it is shown a copy.
  void add(std::uint32_t pid, message::Mapped mapping) {
    const std::filesystem::path path = mapping.path;
    if (matches_glob("jit-*.dump", path.filename())) {
      mapping.path = jitdumps_[path] = folder_.path() / path.filename();
    }
    data_.add_mapping(pid, mapping);
  }

  void add(std::uint32_t pid, const message::Profiled& profiled) {
    Sample& sample = samples_.emplace_back(profiled.sample);
    data_.add_sample(pid, profiled, samples_.size());
    // A frame that perf's copy of the stack does not hold is a limit, which its profile reports.
    const auto is_copied = [&](const TrueFrame& frame) {
      return frame.sp - sample.frames.front().sp < profiled.stack.size();
    };
    const auto seen = static_cast<std::uint32_t>(
        std::ranges::find_if_not(sample.frames, is_copied) - sample.frames.begin());
    sample.required = std::min(sample.required, seen);
    sample.is_whole = false;
    sample.frames.resize(std::max(sample.required, 2U));
    sample.frames.shrink_to_fit();
  }

  /// Returns false if this perf cannot unwind the target.
  bool ask(const std::filesystem::path& program, Account& account,
           std::vector<std::string>& unchecked) {
    if (samples_.empty()) {
      return true;
    }
    data_.close();
    for (const auto& [original, copy] : jitdumps_) {
      std::error_code ignored; // The real perf does without one that has been removed.
      std::filesystem::copy_file(original, copy, ignored);
    }
    const PerfTool perf(program, folder_.path());
    perf.inject(folder_.path() / "perf.data");
    PerfAnswers answers = perf.unwind();
    // A perf that unwinds with libdw does not say so: it gives no sample a caller.
    const auto has_caller = [](const auto& numbered) { return numbered.second.size() > 1; };
    if (!answers.can_unwind || (is_foreign_to_host(account.target().abi) &&
                                std::ranges::none_of(answers.stacks, has_caller))) {
      return false;
    }
    const std::vector<std::string> files = files_with_lines(answers, account, unchecked);
    std::map<std::uint64_t, std::string> lines =
        files.empty() ? std::map<std::uint64_t, std::string>() : perf.lines_in(files);
    for (std::size_t index = 0; index < samples_.size(); ++index) {
      const std::vector<PerfFrame>& stack = answers.stacks[index + 1];
      const bool has_line = !stack.empty() && std::ranges::binary_search(files, stack.front().file);
      Reading reading =
          read(samples_[index], stack, account, has_line ? &lines[index + 1] : nullptr);
      reading.role = Reader::perf;
      reading.reader = "perf";
      account.write(std::move(reading));
    }
    return true;
  }

private:
  std::vector<std::string> files_with_lines(PerfAnswers& answers, const Account& account,
                                            std::vector<std::string>& unchecked) const {
    std::set<std::string> files;
    for (std::size_t index = 0; index < samples_.size(); ++index) {
      const Publication* record = account.locate(samples_[index].frames.front()).publication;
      const std::vector<PerfFrame>& stack = answers.stacks[index + 1];
      if (record != nullptr && !record->lines.empty() && !stack.empty()) {
        files.insert(stack.front().file);
      }
    }
    std::vector<std::string> asked(files.begin(), files.end());
    if (asked.size() > max_functions_with_lines) {
      unchecked.push_back(fmt::format("perf's lines in {}, past the limit of {}",
                                      counted(asked.size() - max_functions_with_lines, "function"),
                                      max_functions_with_lines));
      asked.resize(max_functions_with_lines);
    }
    return asked;
  }

  /// As perf prints it; empty where the record gives the instruction no line.
  static std::string line_of(const Publication& record, std::uint64_t offset) {
    const emit::Line* latest = nullptr;
    for (const emit::Line& line : record.lines) {
      latest = line.at <= offset && (latest == nullptr || line.at >= latest->at) ? &line : latest;
    }
    return latest == nullptr || latest->line == 0 ? "" : fmt::format(":{}", latest->line);
  }

  static Reading read(const Sample& sample, const std::vector<PerfFrame>& stack,
                      const Account& account, const std::string* line) {
    using enum Reading::Outcome;
    const LocatedFrame top = account.locate(sample.frames.front());
    const std::string name = stack.empty() ? "" : stack.front().symbol;
    if (top.publication != nullptr && top.publication->origin != Origin::unpublished) {
      if (name != trim(top.publication->name)) {
        return reading_of(sample, wrong_name, 0, name.empty() ? "has no name" : "names it " + name);
      }
      const std::string wanted = line_of(*top.publication, top.where.offset);
      if (line != nullptr && !line->ends_with(wanted)) {
        return reading_of(sample, wrong_line, 0,
                          fmt::format("gives {}, not line {}", *line, wanted.substr(1)));
      }
      // With no table, the callers are the kernel's to find, and the frame chain is checked for
      // that.
      if (top.publication->table.empty()) {
        return reading_of(sample, agrees, 0);
      }
    }
    if (sample.required < sample.subject + 2) {
      return reading_of(sample, unasked, 0, "the frame is larger than perf's copy of the stack");
    }
    std::vector<Address> callers;
    for (std::size_t level = 1; level < stack.size(); ++level) {
      callers.push_back(stack[level].address);
    }
    return compare_with_callers(sample, callers);
  }

  TemporaryDirectory folder_;
  PerfData data_;
  std::map<Id, std::uint32_t> pids_;
  std::map<std::filesystem::path, std::filesystem::path> jitdumps_; ///< Each with its copy.
  std::vector<Sample> samples_;
};

class Profiler final : public CheckExtension {
public:
  explicit Profiler(std::filesystem::path program) : program_(std::move(program)) {}

  void configure(CheckSettings& settings, const CheckOptions& /*options*/) override {
    settings.real_readers.profiler = true;
  }

  void on_message(const Sender& sender, const Message& message) override {
    const Abi& abi = all_targets()[sender.target]->abi;
    if (elf_facts(abi).perf.machine.empty()) {
      return;
    }
    Recording& recording = recordings_.try_emplace(&abi, abi).first->second;
    const auto pid = static_cast<std::uint32_t>(sender.process);
    if (const auto* process = std::get_if<record::Process>(std::get_if<Record>(&message))) {
      recording.add(*process);
    } else if (const auto* mapping = std::get_if<message::Mapped>(&message)) {
      recording.add(pid, *mapping);
    } else if (const auto* sample = std::get_if<std::unique_ptr<message::Profiled>>(&message)) {
      recording.add(pid, **sample);
    }
  }

  void before_report(Account& account) override {
    const Abi& abi = account.target().abi;
    const auto recording = recordings_.find(&abi);
    try {
      if (recording == recordings_.end() || !recording->second.ask(program_, account, unchecked_)) {
        unchecked_.push_back(
            fmt::format("the real perf: the installed one cannot unwind {}", abi.name));
      }
    } catch (const Error& error) {
      failure_ = error.what();
    }
  }

  void finish(const Account& /*account*/, Result& result) override {
    result.unchecked.insert(result.unchecked.begin(), unchecked_.begin(), unchecked_.end());
    unchecked_.clear();
    if (!failure_.empty() && result.status == Status::pass) {
      result.status = Status::error;
      result.reason = failure_;
    }
  }

private:
  std::filesystem::path program_;
  std::map<const Abi*, Recording> recordings_;
  std::vector<std::string> unchecked_;
  std::string failure_;
};

} // namespace

std::unique_ptr<CheckExtension> make_profiler(const std::filesystem::path& program) {
  const auto found = find_program({program.empty() ? "perf" : program.string()});
  if (!found) {
    throw Error(program.empty()
                    ? "--profiler perf needs perf: install Debian's linux-perf"
                    : fmt::format("--perf: {} is not an executable file", program.string()));
  }
  return std::make_unique<Profiler>(std::filesystem::absolute(*found));
}

} // namespace jitrig
