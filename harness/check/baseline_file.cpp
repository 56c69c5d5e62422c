#include "harness/check/baseline_file.hpp"

#include "harness/report/json.hpp"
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

/// Version 1 has only entries that name a function.
constexpr int baseline_version = 2;
constexpr std::uint64_t max_count = 1'000'000'000;

class EntryReader {
public:
  EntryReader(const BaselineJson& json, std::string place) : json_(json), place_(std::move(place)) {
    const std::vector<std::string> keys{"target",  "function",  "code",   "severity", "registers",
                                        "message", "note",      "file",   "producer", "pattern",
                                        "static",  "functions", "out_of", "example"};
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

  std::uint64_t count(const char* key, bool required) const {
    if (json_.contains(key) ? !json_[key].is_number_unsigned() || json_[key] > max_count
                            : required) {
      fail(fmt::format("\"{}\" must be a whole number from 0 to {}", key, max_count));
    }
    return json_.value(key, std::uint64_t{0});
  }

  bool flag(const char* key) const {
    if (json_.contains(key) && !json_[key].is_boolean()) {
      fail(fmt::format("\"{}\" must be true or false", key));
    }
    return json_.value(key, false);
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

KnownFault read_entry(const EntryReader& reader) {
  const Abi* abi = find_abi(reader.text("target"));
  if (abi == nullptr) {
    reader.fail(fmt::format("unknown target \"{}\"", printable(reader.text("target"))));
  }
  const std::optional<Severity> severity = find_severity(reader.text("severity"));
  if (!severity) {
    reader.fail("the severity must be call-site, async, object or warning");
  }
  const bool is_by_cause = !reader.text("producer", false).empty();
  if (is_by_cause && !reader.text("function", false).empty()) {
    reader.fail(R"(it may have "function" or "producer", but not both)");
  }
  return {.target = abi->name,
          .function = reader.text("function", !is_by_cause),
          .producer = reader.text("producer", false),
          .code = to_lower(trim(reader.text("code"))),
          .severity = *severity,
          .registers = reader.registers(*abi),
          .pattern = to_lower(trim(reader.text("pattern", false))),
          .message = reader.text("message", false),
          .is_static = reader.flag("static"),
          .functions = reader.count("functions", is_by_cause),
          .out_of = reader.count("out_of", false),
          .example = reader.text("example", false),
          .note = reader.text("note", false),
          .file = reader.text("file", false)};
}

BaselineJson parse_baseline(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  try {
    limit_json_depth(text);
    return BaselineJson::parse(text);
  } catch (const Error& error) {
    throw Error(fmt::format("{} is not a baseline: {}", path.string(), error.what()));
  } catch (const BaselineJson::exception& error) {
    const std::string_view what = error.what();
    throw Error(fmt::format("{} is not JSON in UTF-8: {}", path.string(),
                            printable(what.substr(what.find("] ") + 2))));
  }
}

BaselineJson write_entry(const KnownFault& fault) {
  BaselineJson item{{"target", fault.target}};
  const auto add_if_any = [&](const char* key, const auto& value) {
    if (value != std::decay_t<decltype(value)>{}) {
      item[key] = value;
    }
  };
  item[fault.is_by_cause() ? "producer" : "function"] =
      fault.is_by_cause() ? fault.producer : fault.function;
  item["code"] = fault.code;
  item["severity"] = severity_name(fault.severity);
  item["registers"] = fault.registers;
  add_if_any("pattern", fault.pattern);
  add_if_any("message", fault.message);
  add_if_any("static", fault.is_static);
  if (fault.is_by_cause()) {
    item["functions"] = fault.functions;
  }
  add_if_any("out_of", fault.out_of);
  add_if_any("example", fault.example);
  add_if_any("note", fault.note);
  add_if_any("file", fault.file);
  return item;
}

} // namespace

std::vector<KnownFault> read_baseline(const std::filesystem::path& path) {
  BaselineJson json = parse_baseline(path);
  if (!json.is_object() || !json.contains("findings") || !json["findings"].is_array()) {
    throw Error(fmt::format("{} is not a baseline: it has no list \"findings\"", path.string()));
  }
  if (json["version"] != 1 && json["version"] != baseline_version) {
    throw Error(fmt::format("{} has the version {}, and this jitrig reads 1 and {}", path.string(),
                            json["version"].dump(), baseline_version));
  }
  std::vector<KnownFault> faults;
  for (const BaselineJson& item : json["findings"]) {
    faults.push_back(
        read_entry({item, fmt::format("{}: finding {}", path.string(), faults.size() + 1)}));
  }
  return faults;
}

void write_baseline(const std::filesystem::path& path, const std::vector<KnownFault>& faults) {
  BaselineJson json{{"version", baseline_version}, {"findings", BaselineJson::array()}};
  for (const KnownFault& fault : faults) {
    json["findings"].push_back(write_entry(fault));
  }
  write_file(path, json.dump(2) + '\n');
}

} // namespace jitrig
