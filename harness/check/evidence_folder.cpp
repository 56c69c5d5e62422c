#include "harness/check/evidence_folder.hpp"

#include "harness/check/run_merger.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/json.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <random>

namespace jitrig {
namespace {

/// Each file is a JSON report, whose first line also says how the run chose its code.
constexpr std::string_view evidence_start = "{\"evidence\": ";
constexpr std::string_view evidence_suffix = ".run.json";

struct RunChoices {
  std::vector<std::string> given{};
  std::map<std::string, std::string> unmatched{}; ///< The sentence for each.
  bool narrowed = false;
  bool sampled = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunChoices, given, unmatched, narrowed, sampled)

RunChoices read_choices(std::string_view text, const std::filesystem::path& file) {
  const std::string_view line = text.substr(0, text.find(",\n"));
  try {
    if (!line.starts_with(evidence_start)) {
      throw Error("it has no \"evidence\" line");
    }
    return nlohmann::json::parse(line.substr(evidence_start.size())).get<RunChoices>();
  } catch (const std::exception& error) {
    throw Error(
        fmt::format("{} is not as `check --evidence` wrote it: {}", file.string(), error.what()));
  }
}

std::vector<std::filesystem::path> list_runs(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().string().ends_with(evidence_suffix)) {
      files.push_back(entry.path());
    }
  }
  if (files.empty()) {
    throw Error(fmt::format("{} holds no runs: nothing has run under `jitrig check --evidence {}`",
                            folder.string(),
                            shell_quote(std::filesystem::absolute(folder).string())));
  }
  std::ranges::sort(files);
  return files;
}

} // namespace

void prepare_evidence_folder(const std::filesystem::path& folder) {
  std::error_code ignored; // Another run may be making it too.
  std::filesystem::create_directories(folder, ignored);
  if (access((folder / ".").c_str(), W_OK) != 0) {
    throw_system_error(fmt::format("cannot add evidence to {}", folder.string()));
  }
}

void add_evidence(const std::filesystem::path& folder, const CheckOutcome& outcome, Reach reach) {
  RunChoices choices{.narrowed = reach.is_narrowed, .sampled = reach.is_sampled};
  for (const Choice& choice : outcome.choices) {
    choices.given.push_back(valid_utf8(choice.name));
    if (!choice.miss.empty()) {
      choices.unmatched[choices.given.back()] = valid_utf8(choice.miss);
    }
  }
  std::random_device random;
  constexpr std::size_t max_program_name = 100;
  const std::string name =
      fmt::format("{}-{:08x}{:08x}{}", outcome.results.front().scenario.substr(0, max_program_name),
                  random(), random(), evidence_suffix);
  write_file(folder / name, fmt::format("{}{},\n{}", evidence_start, nlohmann::json(choices).dump(),
                                        json_report(outcome.results).substr(1)));
}

MergedEvidence merge_evidence(const std::filesystem::path& folder) {
  MergedEvidence merged;
  RunMerger merger(std::filesystem::canonical(folder).filename());
  std::set<std::string> matched;
  std::map<std::string, std::string> unmatched;
  for (const std::filesystem::path& file : list_runs(folder)) {
    const std::string text = read_text_file(file);
    for (Result& result : parse_json_report(text, file.string())) {
      merger.add(std::move(result));
    }
    RunChoices choices = read_choices(text, file);
    std::ranges::copy_if(
        choices.given, std::inserter(matched, matched.end()),
        [&](const std::string& name) { return !choices.unmatched.contains(name); });
    unmatched.merge(choices.unmatched);
    merged.reach.is_narrowed |= choices.narrowed;
    merged.reach.is_sampled |= choices.sampled;
  }
  merged.is_whole = merger.is_whole();
  merged.results = merger.finish();
  std::vector<std::string> misses;
  for (const auto& [name, sentence] : unmatched) {
    if (!matched.contains(name)) {
      misses.push_back(sentence);
    }
  }
  if (Result& first = merged.results.front(); !misses.empty() && first.status == Status::pass) {
    first.status = Status::error;
    first.reason = "in every run, " + join(misses, "; ");
    merged.is_whole = false;
  }
  return merged;
}

} // namespace jitrig
