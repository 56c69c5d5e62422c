#include "harness/check/baseline.hpp"

#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "targets/abi.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace jitrig {
namespace {

using BaselineJson = nlohmann::ordered_json;

constexpr int baseline_version = 1;

/// The message without what changes from build to build.
std::string lasting_part(std::string message) {
  message.resize(std::min(message.size(), message.find(" (and in ")));
  for (const std::string_view prefix : {"0x", "offset "}) {
    for (std::size_t at = message.find(prefix); at != std::string::npos;
         at = message.find(prefix, at)) {
      at += prefix.size();
      const std::size_t end =
          message.find_first_not_of(prefix == "0x" ? "0123456789abcdef" : "0123456789", at);
      if (end != at) {
        message.replace(at, end - at, "*");
      }
    }
  }
  // The count of unregistered instructions depends on the run.
  const std::size_t unregistered = message.find("generated code ran");
  return unregistered == std::string::npos ? message : message.substr(unregistered);
}

class EntryReader {
public:
  EntryReader(const BaselineJson& json, std::string place) : json_(json), place_(std::move(place)) {
    const std::vector<std::string> keys{"target",    "function", "code", "severity",
                                        "registers", "message",  "note"};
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
    baseline.entries_.push_back({abi->name, reader.text("function"), reader.text("code"), *severity,
                                 reader.registers(*abi), reader.text("message", false),
                                 reader.text("note", false)});
  }
  return baseline;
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
         {std::pair{"message", entry.message}, std::pair{"note", entry.note}}) {
      if (!value.empty()) {
        item[key] = value;
      }
    }
  }
  const BaselineJson json{{"version", baseline_version}, {"findings", list}};
  write_file(path, json.dump(2, ' ', false, BaselineJson::error_handler_t::replace) + '\n');
}

bool Baseline::Entry::covers(const Finding& finding) const {
  // Which instructions ran decides whether a known fault is seen from a callee this time.
  const bool is_no_graver = finding.severity == severity || (severity == Severity::call_site &&
                                                             finding.severity == Severity::async);
  const auto is_listed = [&](const std::string& name) {
    return std::ranges::count(registers, name) != 0;
  };
  return code == finding.code && is_no_graver &&
         (function == finding.function || matches_glob(function, finding.function)) &&
         (registers.empty() || std::ranges::all_of(finding.registers, is_listed)) &&
         (message.empty() || matches_glob(message, finding.message) ||
          message == lasting_part(finding.message));
}

std::size_t Baseline::apply(Result& result) const {
  std::size_t unmatched = 0;
  for (const Entry& entry : entries_) {
    bool matched = entry.target != result.target;
    for (Finding& finding : result.findings) {
      if (entry.target == result.target && entry.covers(finding)) {
        finding.expected = matched = true;
      }
    }
    unmatched += matched ? 0 : 1;
  }
  return unmatched;
}

void Baseline::update(const Result& result) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.target == result.target &&
           std::ranges::none_of(result.findings,
                                [&](const Finding& finding) { return entry.covers(finding); });
  });
  for (const Finding& finding : result.findings) {
    if (std::ranges::none_of(entries_, [&](const Entry& entry) {
          return entry.target == result.target && entry.covers(finding);
        })) {
      entries_.push_back({result.target, finding.function, finding.code, finding.severity,
                          finding.registers, lasting_part(finding.message)});
    }
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) {
    return std::tie(entry.target, entry.function, entry.code, entry.message);
  });
}

} // namespace jitrig
