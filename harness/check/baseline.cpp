#include "harness/check/baseline.hpp"

#include "harness/check/lasting_text.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "targets/abi.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>

#include <algorithm>

namespace jitrig {
namespace {

using BaselineJson = nlohmann::ordered_json;

constexpr int baseline_version = 1;

/// Without the folder, which may move. That of "lib/x.a(y.o)" is "x.a(y.o)".
std::string file_name_of(const Result& result) {
  return std::filesystem::path(result.scenario).filename();
}

class EntryReader {
public:
  EntryReader(const BaselineJson& json, std::string place) : json_(json), place_(std::move(place)) {
    const std::vector<std::string> keys{"target",    "function", "code", "severity",
                                        "registers", "message",  "note", "file"};
    if (!json.is_object()) {
      fail("it is not an object");
    }
    for (const auto& item : json.items()) {
      if (std::ranges::count(keys, item.key()) == 0) {
        fail(fmt::format("unknown key \"{}\"; the nearest is \"{}\"", printable(item.key()),
                         nearest(item.key(), keys)));
      }
    }
  }

  [[noreturn]] void fail(const std::string& cause) const { throw Error(place_ + ": " + cause); }

  std::string text(const char* key, bool required = true) const {
    if (json_.contains(key) ? !json_[key].is_string() : required) {
      fail(fmt::format("\"{}\" must be a string", key));
    }
    return json_.value(key, "");
  }

  std::vector<std::string> registers(const Abi& abi) const {
    const BaselineJson list = json_.value("registers", BaselineJson::array());
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), [](const BaselineJson& name) {
          return name.is_string();
        })) {
      fail("\"registers\" must be a list of strings");
    }
    std::vector<std::string> names;
    for (const BaselineJson& item : list) {
      const std::string name = to_lower(item.get<std::string>());
      const std::optional<DwarfRegister> reg =
          name == "ra" ? std::nullopt : abi.find_register(name);
      names.push_back(reg ? abi.register_name(*reg) : name);
    }
    return names;
  }

private:
  const BaselineJson& json_;
  std::string place_;
};

} // namespace

Baseline Baseline::load(const std::filesystem::path& path) {
  BaselineJson json;
  try {
    json = BaselineJson::parse(read_text_file(path));
  } catch (const BaselineJson::exception& error) {
    const std::string_view what = error.what();
    throw Error(fmt::format("{} is not JSON in UTF-8: {}", path.string(),
                            printable(what.substr(what.find("] ") + 2))));
  }
  if (!json.is_object() || !json.contains("findings") || !json["findings"].is_array()) {
    throw Error(fmt::format("{} is not a baseline: it has no list \"findings\"", path.string()));
  }
  if (json["version"] != baseline_version) {
    throw Error(fmt::format("{} has the version {}, and this jitrig reads {}", path.string(),
                            json["version"].dump(), baseline_version));
  }
  Baseline baseline;
  for (const BaselineJson& item : json["findings"]) {
    const EntryReader reader(
        item, fmt::format("{}: finding {}", path.string(), baseline.entries_.size() + 1));
    const Abi* abi = find_abi(reader.text("target"));
    const std::optional<Severity> severity = find_severity(to_lower(reader.text("severity")));
    if (abi == nullptr || !severity) {
      reader.fail(abi == nullptr
                      ? fmt::format("unknown target \"{}\"", printable(reader.text("target")))
                      : "the severity must be call-site, async, object or warning");
    }
    baseline.entries_.push_back({abi->name, reader.text("function"),
                                 to_lower(trim(reader.text("code"))), *severity,
                                 reader.registers(*abi), reader.text("message", false),
                                 reader.text("note", false), reader.text("file", false)});
  }
  return baseline;
}

Baseline Baseline::load_if_any(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_blank =
      !std::filesystem::exists(path, ignored) || std::filesystem::is_empty(path, ignored);
  return is_blank && !std::filesystem::is_directory(path, ignored) ? Baseline() : load(path);
}

void Baseline::save(const std::filesystem::path& path) const {
  BaselineJson list = BaselineJson::array();
  for (const Entry& entry : entries_) {
    BaselineJson& item = list.emplace_back(BaselineJson{{"target", entry.target},
                                                        {"function", entry.function},
                                                        {"code", entry.code},
                                                        {"severity", severity_name(entry.severity)},
                                                        {"registers", entry.registers}});
    for (const auto& [key, value] :
         {std::pair{"message", entry.message}, std::pair{"note", entry.note},
          std::pair{"file", entry.file}}) {
      if (!value.empty()) {
        item[key] = value;
      }
    }
  }
  const BaselineJson json{{"version", baseline_version}, {"findings", list}};
  write_file(path, json.dump(2, ' ', false, BaselineJson::error_handler_t::replace) + '\n');
}

bool Baseline::Entry::concerns(const Result& result) const {
  return target == result.target && (file.empty() || matches_glob(file, file_name_of(result)));
}

bool Baseline::Entry::names(const std::string& name) const {
  return function == name || matches_glob(function, name);
}

bool Baseline::Entry::covers(const Finding& finding) const {
  // Which instructions ran decides whether a known fault is seen from a callee this time.
  const bool is_no_graver = finding.severity == severity || (severity == Severity::call_site &&
                                                             finding.severity == Severity::async);
  const auto is_listed = [&](const std::string& name) {
    return std::ranges::count(registers, name) != 0;
  };
  const auto has_message = [&] {
    const std::string lasting = lasting_message(finding.message);
    return message.empty() || matches_glob(message, finding.message) || message == lasting ||
           matches_glob(message, lasting);
  };
  // A function goes by its place where its debug file is not installed.
  const bool is_named =
      names(finding.function) || (!finding.place.empty() && function == finding.place);
  return code == finding.code && is_no_graver && is_named &&
         (registers.empty() || std::ranges::all_of(finding.registers, is_listed)) && has_message();
}

bool Baseline::Entry::recurs_in(const Result& result) const {
  return concerns(result) && std::ranges::any_of(result.findings, [&](const Finding& finding) {
           return covers(finding);
         });
}

/// An entry does not say which instructions were wrong, so all of them must have been checked.
bool Baseline::Entry::was_checked_by(const Result& result, Reach reach) const {
  if (!concerns(result) || result.status == Status::error || reach.is_sampled ||
      (reach.is_narrowed && (function.empty() || has_wildcard(function)))) {
    return false;
  }
  bool has_any = function.empty();
  for (const FunctionReport& report : result.functions) {
    if (names(report.name)) {
      if (report.instructions == 0 || !report.unchecked_offsets.empty()) {
        return false;
      }
      has_any = true;
    }
  }
  return has_any;
}

std::string Baseline::Entry::describe() const {
  return printable(
      fmt::format("{} {}{}: {}", target, code, function.empty() ? "" : " in " + function, message));
}

std::size_t Baseline::apply(Result& result, Reach reach) const {
  std::size_t mended = 0;
  for (const Entry& entry : entries_) {
    for (Finding& finding : entry.concerns(result) ? result.findings : std::span<Finding>{}) {
      finding.expected |= finding.code != program_failed && entry.covers(finding);
    }
    mended += !entry.recurs_in(result) && entry.was_checked_by(result, reach) ? 1 : 0;
  }
  return mended;
}

Baseline::Entry Baseline::entry_for(const Result& result, const Finding& finding) {
  const auto function =
      std::ranges::find(result.functions, finding.function, &FunctionReport::name);
  const bool is_numbered = function == result.functions.end() ? finding.severity == Severity::object
                                                              : function->is_generated;
  Entry entry{result.target,     escape_glob(finding.function),
              finding.code,      finding.severity,
              finding.registers, lasting_message(escape_glob(finding.message))};
  if (result.engine.empty()) {
    const std::string name = file_name_of(result);
    const std::size_t version = name.find(".so.");
    entry.file =
        escape_glob(name.substr(0, version)) + (version == std::string::npos ? "" : ".so.*");
  }
  if (is_numbered) {
    entry.function = without_numbering(entry.function);
    // These may name a second function.
    entry.message =
        finding.severity == Severity::object ? without_numbering(entry.message) : entry.message;
  }
  return entry;
}

std::string Baseline::drop_mended(const Result& result, Reach reach) {
  std::string changes;
  std::erase_if(entries_, [&](const Entry& entry) {
    if (!entry.concerns(result) || entry.recurs_in(result)) {
      return false;
    }
    const bool is_mended = entry.was_checked_by(result, reach);
    changes += fmt::format("baseline: {} {}\n",
                           is_mended ? "dropped" : "kept, since not all of its code was checked,",
                           entry.describe());
    return is_mended;
  });
  return changes;
}

std::string Baseline::add_new(const Result& result) {
  std::string changes;
  for (const Finding& finding : result.findings) {
    if (std::ranges::none_of(entries_, [&](const Entry& entry) {
          return entry.concerns(result) && entry.covers(finding);
        })) {
      changes +=
          "baseline: added " + entries_.emplace_back(entry_for(result, finding)).describe() + '\n';
    }
  }
  return changes;
}

std::string Baseline::update(const std::filesystem::path& path, std::span<const Result> results,
                             Reach reach) {
  // The folder is what is locked, since saving replaces the file.
  const std::filesystem::path folder =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path)).parent_path();
  const FileDescriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.is_open() || flock(lock.get(), LOCK_EX) != 0) {
    throw_system_error(fmt::format("cannot update {}", path.string()));
  }
  Baseline baseline = load_if_any(path);
  std::string changes;
  for (const Result& result : results) {
    changes += baseline.drop_mended(result, reach);
  }
  for (const Result& result : results) {
    changes += baseline.add_new(result);
  }
  std::ranges::sort(baseline.entries_, {}, [](const Entry& entry) {
    return std::tie(entry.target, entry.file, entry.function, entry.code, entry.message);
  });
  baseline.save(path);
  return changes.empty() ? "baseline: unchanged\n" : changes;
}

} // namespace jitrig
