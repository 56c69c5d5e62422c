#include "harness/report/json.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace jitrig {
namespace {

using Json = nlohmann::json;

/// A report nests eight deep. Copying a value recurses, so far deeper input is refused.
constexpr int max_json_depth = 64;

struct HexAddress {
  Address& value;
};

/// A finding's listing, wherever it is kept.
struct ListingField {
  Finding& finding;
};

/// A field that is written only where it says something.
template <typename T> struct Sparse {
  T& value;
};
template <typename T> Sparse(T&) -> Sparse<T>;

// Each record lists its fields once, for writing and for reading. A new field needs one line here.

void visit_fields(RegisterPlace& place, auto&& field) {
  field("name", place.name);
  field("declared", place.declared);
  field("actual", place.actual);
  field("declared_offset", place.declared_offset);
  field("actual_offset", place.actual_offset);
  field("wrong", place.wrong);
  field("excuse", Sparse{place.excuse});
}

void visit_fields(ListingLine& line, auto&& field) {
  field("offset", line.offset);
  field("bytes", line.bytes);
  field("text", line.text);
  field("executed", line.executed);
  field("wrong", line.wrong);
  field("declared_row", line.declared_row);
  field("true_row", line.true_row);
  field("sp_offset", line.sp_offset);
  field("declared_cfa_offset", line.declared_cfa_offset);
  field("places", line.places);
  field("ends_path", Sparse{line.ends_path});
}

void visit_fields(Finding& finding, auto&& field) {
  field("code", finding.code);
  field("severity", finding.severity);
  field("function", finding.function);
  field("offsets", finding.offsets);
  field("registers", finding.registers);
  field("message", finding.message);
  field("static", finding.is_static);
  field("expected", finding.expected);
  field("listing", ListingField{finding});
  field("backtrace", finding.backtrace);
  field("readers", finding.readers);
  field("place", finding.place);
  field("source", finding.source);
  field("line", finding.line);
  field("producer", finding.producer);
  field("generated", finding.is_generated);
  field("repeats", finding.repeats);
  field("system_library", finding.is_in_system_library);
  field("pattern", finding.pattern);
  field("real_reader", finding.real_reader);
  field("trials", finding.trials);
  field("advice", finding.advice);
  field("instructions", Sparse{finding.instructions});
  field("mechanism", Sparse{finding.mechanism});
}

void visit_fields(FunctionReport& function, auto&& field) {
  HexAddress start{function.start};
  field("name", function.name);
  field("start", start);
  field("size", function.size);
  field("instructions", function.instructions);
  field("unchecked_offsets", function.unchecked_offsets);
  field("unlisted_bytes", function.unlisted_bytes);
  field("suggestion", function.suggestion);
  field("generated", function.is_generated);
  field("published", function.published);
  field("tables", function.tables);
  field("producer", function.producer);
  field("never_ran", Sparse{function.never_ran});
  field("proved_offsets", Sparse{function.proved_offsets});
  field("wrong_offsets", Sparse{function.wrong_offsets});
  field("unproved_offsets", Sparse{function.unproved_offsets});
}

void visit_fields(UncheckedShare& share, auto&& field) {
  field("reason", share.reason);
  field("instructions", share.instructions);
}

void visit_fields(Shares& shares, auto&& field) {
  field("proved", shares.proved);
  field("wrong", shares.wrong);
  field("unchecked", shares.unchecked);
}

void visit_fields(ReaderReport& reader, auto&& field) {
  field("name", reader.name);
  field("crosses", reader.crosses);
  field("gets_wrong", reader.gets_wrong);
  field("has_no_table", reader.has_no_table);
  field("unchecked", reader.unchecked);
}

void visit_fields(Failure& failure, auto&& field) {
  field("place", failure.place);
  field("what", failure.what);
  field("expected", failure.expected);
  field("found", failure.found);
  field("disassembly", failure.disassembly);
}

void visit_fields(ProgramEnd& end, auto&& field) {
  field("exit_status", end.exit_status);
  field("signal", end.signal);
}

void visit_fields(UncheckedNames& list, auto&& field) {
  field("sentence", list.sentence);
  field("names", list.names);
}

void visit_fields(Result& result, auto&& field) {
  field("scenario", result.scenario);
  field("target", result.target);
  field("engine", result.engine);
  field("debugger", result.debugger);
  field("cpu", result.cpu);
  field("status", result.status);
  field("reason", result.reason);
  field("instructions_checked", result.instructions_checked);
  field("shares", result.shares);
  field("functions", result.functions);
  field("findings", result.findings);
  field("readers", result.readers);
  field("failures", result.failures);
  field("unchecked", result.unchecked);
  field("confirmed", result.confirmed);
  field("program", result.program);
  field("transcript", result.transcript);
  field("artifacts", result.artifacts);
  field("rerun", result.rerun);
  field("seconds", result.seconds);
  field("host", result.host);
  field("package", Sparse{result.package});
  field("unchecked_names", Sparse{result.unchecked_names});
}

template <typename T> constexpr bool is_vector = false;
template <typename T> constexpr bool is_vector<std::vector<T>> = true;
template <typename T> constexpr bool is_optional = false;
template <typename T> constexpr bool is_optional<std::optional<T>> = true;
template <typename T> constexpr bool is_sparse = false;
template <typename T> constexpr bool is_sparse<Sparse<T>> = true;

template <typename T> bool is_left_out(const T& field) {
  if constexpr (!is_sparse<T>) {
    return false;
  } else if constexpr (requires { field.value.empty(); }) {
    return field.value.empty();
  } else {
    return !field.value;
  }
}

/// Writes as it goes, since a tree of one large file's findings would take ten times their text.
class JsonEncoder {
public:
  explicit JsonEncoder(const ReportSink& sink, FieldNames omitted = {})
      : sink_(sink), omitted_(omitted) {}

  template <typename T> void write(const T& value) const {
    if constexpr (std::is_integral_v<T>) {
      sink_(fmt::format("{}", value));
    } else if constexpr (std::is_floating_point_v<T>) {
      sink_(Json(value).dump());
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      sink_(json_string(value));
    } else if constexpr (std::is_same_v<T, Status>) {
      write(status_name(value));
    } else if constexpr (std::is_same_v<T, Severity>) {
      write(severity_name(value));
    } else if constexpr (std::is_same_v<T, HexAddress>) {
      write(fmt::format("{:#x}", value.value));
    } else if constexpr (std::is_same_v<T, ListingField>) {
      const ColdBytes& cold = value.finding.cold_listing;
      cold.empty() ? write(value.finding.listing) : sink_(cold.thaw_text());
    } else if constexpr (is_sparse<T>) {
      write(value.value);
    } else if constexpr (is_optional<T>) {
      value ? write(*value) : sink_("null");
    } else if constexpr (is_vector<T>) {
      sink_("[");
      for (const auto& element : value) {
        sink_(&element == value.data() ? "" : ",");
        write(element);
      }
      sink_("]");
    } else {
      write_record(value);
    }
  }

private:
  template <typename T> void write_record(const T& record) const {
    std::string_view opening = "{\"";
    // The visitor only reads.
    visit_fields(const_cast<T&>(record), [&](std::string_view name, const auto& member) {
      if (!is_left_out(member) && std::ranges::count(omitted_, name) == 0) {
        sink_(std::exchange(opening, ",\""));
        sink_(name);
        sink_("\":");
        write(member);
      }
    });
    sink_("}");
  }

  const ReportSink& sink_;
  FieldNames omitted_;
};

template <typename T> T require_known(const std::optional<T>& value, const Json& json) {
  if (!value) {
    throw Error(fmt::format("{} is not a valid value", json.dump()));
  }
  return *value;
}

template <typename T> void decode(const Json& json, T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    if (std::is_integral_v<T> && json.is_number_float()) {
      throw Error(fmt::format("{} is not a whole number", json.dump()));
    }
    json.get_to(value);
  } else if constexpr (std::is_same_v<T, Status>) {
    value = require_known(find_status(json.get<std::string>()), json);
  } else if constexpr (std::is_same_v<T, Severity>) {
    value = require_known(find_severity(json.get<std::string>()), json);
  } else if constexpr (std::is_same_v<T, HexAddress>) {
    const auto text = json.get<std::string>();
    value.value = require_known(
        text.starts_with("0x") ? parse_unsigned(text.substr(2), 16) : std::nullopt, json);
  } else if constexpr (std::is_same_v<T, ListingField>) {
    decode(json, value.finding.listing);
  } else if constexpr (is_sparse<T>) {
    decode(json, value.value);
  } else if constexpr (is_optional<T>) {
    if (!json.is_null()) {
      value = typename T::value_type{};
      decode(json, *value);
    }
  } else if constexpr (is_vector<T>) {
    if (!json.is_array()) {
      throw Error("expected an array");
    }
    value.reserve(json.size());
    for (const Json& element : json) {
      decode(element, value.emplace_back());
    }
  } else {
    if (!json.is_object()) {
      throw Error("expected an object");
    }
    visit_fields(value, [&](const char* name, auto&& member) {
      try {
        if (json.contains(name)) {
          decode(json.at(name), member);
        }
      } catch (const std::exception& error) {
        throw Error(fmt::format("{}: {}", name, error.what()));
      }
    });
  }
}

} // namespace

// The parser's own callback would take quadratic time over a long list.
void limit_json_depth(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (is_in_string) {
      at += letter == '\\' ? 1 : 0;
      is_in_string = letter != '"';
    } else if (letter == '"') {
      is_in_string = true;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if ((letter == '[' || letter == '{') && ++depth > max_json_depth) {
      throw Error(fmt::format("it nests deeper than the limit of {}", max_json_depth));
    }
  }
}

std::string json_string(std::string_view text) {
  const bool is_plain = std::ranges::all_of(text, [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  });
  return is_plain ? '"' + std::string(text) + '"' : Json(valid_utf8(text)).dump();
}

template <typename Part>
void write_json(const Part& part, const ReportSink& sink, FieldNames omitted) {
  JsonEncoder(sink, omitted).write(part);
}

template <typename Part> Part parse_json(std::string_view text) {
  Part part{};
  decode(Json::parse(text), part);
  return part;
}

template void write_json(const Result&, const ReportSink&, FieldNames);
template void write_json(const Finding&, const ReportSink&, FieldNames);
template void write_json(const Shares&, const ReportSink&, FieldNames);
template void write_json(const std::vector<ListingLine>&, const ReportSink&, FieldNames);
template Result parse_json(std::string_view);
template Finding parse_json(std::string_view);
template std::vector<ListingLine> parse_json(std::string_view);

void write_json_report(const Overview& overview, const ReportSink& sink) {
  const JsonEncoder encoder(sink);
  const auto field = [&](std::string_view opening, const auto& value) {
    sink(opening);
    encoder.write(value);
  };
  // One result a line: small, and still good for grep and diff.
  sink(json_report_start());
  for (const Result& result : overview.results) {
    field(&result == overview.results.data() ? "" : ",\n", result);
  }
  field("\n], \"shares\": ", overview.shares);
  field(", \"coverage\": ", overview.coverage);
  sink(", \"causes\": [");
  for (const CommonCause& cause : overview.causes) {
    const Finding& example = cause.example(overview.results);
    sink(&cause == overview.causes.data() ? "\n" : ",\n");
    field("{\"code\":", example.code);
    field(",\"severity\":", example.severity);
    field(",\"message\":", example.message);
    field(",\"expected\":", example.expected);
    field(",\"functions\":", cause.functions);
    field(",\"next_step\":", next_step(example));
    field(",\"target\":", overview.results[cause.sites.front().result].target);
    field(",\"owner\":", cause.owner);
    field(",\"mechanism\":", cause.mechanism);
    field(",\"readers\":", cause.readers);
    field(",\"instructions\":", cause.instructions);
    field(",\"files\":", cause.sites.size());
    field(",\"packages\":", cause.packages);
    std::string_view opening = ",\"findings\":[";
    for (const auto [result, finding] : cause.members()) {
      field(std::exchange(opening, ","), std::vector{result, finding});
    }
    sink("]}");
  }
  sink("\n]}\n");
}

std::string json_report_start() {
  return fmt::format("{{\"version\": {}, \"results\": [\n", report_version);
}

std::string json_report(std::span<const Result> results) {
  return gathered([&](const ReportSink& sink) { write_json_report(Overview(results), sink); });
}

std::vector<Result> parse_json_report(std::string_view text, std::string_view source) {
  try {
    limit_json_depth(text);
    const Json report = Json::parse(text);
    if (report.at("version") != report_version) {
      throw Error(
          fmt::format("its version is {}, not {}", report.at("version").dump(), report_version));
    }
    std::vector<Result> results;
    decode(report.at("results"), results);
    return results;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{} is not a jitrig report: {}", source, error.what()));
  }
}

} // namespace jitrig
