#include "harness/explain/registrations.hpp"

#include "harness/explain/function_record.hpp"
#include "harness/explain/lint/lint.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {

Finding finding_of(SourceFault fault) {
  return {.code = std::move(fault.code),
          .severity = fault.severity,
          .function = std::move(fault.function),
          .message = std::move(fault.message),
          .readers = reader_names(fault.readers),
          .producer = std::move(fault.producer),
          .is_generated = fault.is_generated,
          .is_in_system_library = fault.is_in_system_library};
}

void Registrations::add(const record::Unit& unit) {
  has_units_ = true;
  if (!unit.unit->has_only_personality()) {
    waiting_[unit.id] = {++count_, unit.unit};
  }
  if (waiting_.size() > many_units) {
    unit.unit->shed();
  }
}

void Registrations::examine(const CodeUnit& unit, bool has_run) {
  PieceMemory nothing({}); // Its object holds its code.
  if (!unit.has_only_names()) {
    lint(unit, ++count_, has_run ? &nothing : nullptr);
  }
}

void Registrations::add(const record::RefusedObject& object) {
  for (Finding& finding :
       object_findings_[++count_] = lint_object(ByteView(object.bytes), {.abi = &abi_})) {
    finding.readers = reader_names(reader_bit(Reader::debugger));
  }
}

void Registrations::add(const record::UnitCode& code) {
  if (const auto found = waiting_.find(code.unit); found != waiting_.end() && code.is_running) {
    PieceMemory memory(code.pieces);
    lint(*found->second.unit, found->second.number, &memory);
    found->second.unit->shed();
    waiting_.erase(found);
  }
}

void Registrations::add(SourceFault fault) {
  const std::string key =
      fault.code + ' ' + (fault.function.empty() ? fault.message : fault.function);
  if (!reported_.contains(key)) {
    reported_.insert(key);
    protocol_findings_.push_back(finding_of(std::move(fault)));
  }
}

void Registrations::add(const record::InterfaceUsed& used) {
  use_ = std::max(use_, used.use);
  if (used.use == InterfaceUse::incomplete) {
    incomplete_files_.insert(used.detail);
  }
}

void Registrations::lint(const CodeUnit& unit, std::size_t number, Memory* code) {
  const ObjectFile& object = unit.object;
  std::vector<std::string> unchecked;
  std::vector<Finding> findings =
      lint_object(object, {.abi = &abi_,
                           .code = code,
                           .is_from_record = unit.origin != Origin::jit_interface,
                           .unchecked = code != nullptr ? &unchecked : nullptr});
  unchecked_.insert(unchecked.begin(), unchecked.end());
  for (Finding& finding : findings) {
    finding.readers = reader_names(readers_of(unit.origin));
    finding.producer = unit.producer();
    finding.is_generated = true;
    if (finding.function.empty() && !object.functions().empty()) {
      finding.function = object.functions().front().name;
    }
  }
  if (!findings.empty()) {
    object_findings_[number] = std::move(findings);
  }
}

void Registrations::report(Result& result) {
  for (const auto& [id, object] : std::exchange(waiting_, {})) {
    lint(*object.unit, object.number, nullptr);
    object.unit->shed();
  }
  result.findings.insert(result.findings.end(), protocol_findings_.begin(),
                         protocol_findings_.end());
  // A JIT makes all its objects alike, so a fault of a whole object is given for the first alone.
  struct Repeats {
    std::size_t first = 0;
    std::size_t more = 0;
  };
  std::map<std::string, Repeats> general;
  for (const auto& [number, findings] : object_findings_) {
    for (const Finding& finding : findings) {
      if (finding.offsets.empty()) {
        const auto [repeats, is_first] =
            general.try_emplace(finding.code + finding.message, Repeats{result.findings.size()});
        if (!is_first) {
          ++repeats->second.more;
          continue;
        }
      }
      result.findings.push_back(finding);
    }
  }
  for (const auto& [cause, repeats] : general) {
    if (repeats.more != 0) {
      result.findings[repeats.first].repeats = repeats.more;
      result.findings[repeats.first].message +=
          fmt::format(" (and in {})", counted(repeats.more, "more object"));
    }
  }
  result.unchecked.insert(result.unchecked.end(), unchecked_.begin(), unchecked_.end());
}

std::string Registrations::why_nothing_registered() const {
  switch (has_units_ ? InterfaceUse::registered_elf : use_) {
  case InterfaceUse::absent:
    return "no generated code was seen to run, and there is no descriptor of GDB's JIT interface; "
           "--function chooses other code";
  case InterfaceUse::incomplete:
    return join_as_prose({incomplete_files_.begin(), incomplete_files_.end()});
  case InterfaceUse::present:
    return "the program has a JIT descriptor, but __jit_debug_register_code was never called";
  case InterfaceUse::notified:
    return "__jit_debug_register_code was called, but never with an entry to register";
  case InterfaceUse::registered:
    return "what the program registered is not ELF, or cannot be read";
  case InterfaceUse::registered_elf:
    break;
  }
  return "";
}

} // namespace jitrig
