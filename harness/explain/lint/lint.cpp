#include "harness/explain/lint/linter.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

namespace jitrig {

void Linter::report(std::string_view code, Severity severity, std::string message,
                    const std::vector<Address>& addresses, std::vector<std::string> registers) {
  // A warning must not use up the room of a finding that fails the run.
  if (++counts_[{code, severity}] > max_findings_per_code) {
    return;
  }
  Finding finding{.code = std::string(code),
                  .severity = severity,
                  .registers = std::move(registers),
                  .message = std::move(message)};
  if (const auto* function = addresses.empty() ? nullptr : object_.function_at(addresses.front())) {
    finding.function = function->name;
    for (const Address address : addresses) {
      finding.offsets.push_back(address - function->range.begin);
    }
  }
  if (!addresses.empty() && severity != Severity::warning) {
    std::tie(finding.source, finding.line) = object_.source_at(addresses.front());
  }
  if (options_.producer_at) {
    finding.producer =
        options_.producer_at(addresses.empty() ? std::nullopt : std::optional(addresses.front()));
  }
  findings_.push_back(std::move(finding));
}

void Linter::leave_unchecked(std::string sentence) const {
  if (options_.unchecked != nullptr) {
    options_.unchecked->push_back(std::move(sentence));
  }
}

std::vector<Finding> Linter::finish() {
  for (const auto& [kind, count] : counts_) {
    if (count > max_findings_per_code) {
      leave_unchecked(fmt::format("{} of the code {} are not listed, past the limit of {}",
                                  counted(count - max_findings_per_code, "more finding"),
                                  kind.first, max_findings_per_code));
    }
  }
  return std::move(findings_);
}

std::vector<Finding> lint_object(const ObjectFile& object, const LintOptions& options) {
  Linter linter(object, options);
  if (lint_identity(linter)) {
    lint_sections(linter);
    lint_debug_info(linter);
    lint_tables(linter);
    lint_rows(linter);
    lint_exception_tables(linter);
    if (!object.is_linked_program() && !options.is_from_record) {
      lint_for_debuggers(linter);
    }
  }
  return linter.finish();
}

std::vector<Finding> lint_object(ByteView bytes, const LintOptions& options) {
  const auto refuse = [](const char* code, const Error& error) {
    return std::vector<Finding>{
        {.code = code, .severity = Severity::object, .message = error.what()}};
  };
  try {
    return lint_object(ObjectFile(Bytes(bytes.begin(), bytes.end())), options);
  } catch (const UnknownMachine& error) {
    return refuse("wrong-target", error);
  } catch (const Error& error) {
    return refuse(has_elf_magic(bytes) ? "malformed-elf" : "not-elf", error);
  }
}

} // namespace jitrig
