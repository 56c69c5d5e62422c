#pragma once

#include "harness/oracle/records.hpp"
#include "harness/report/result.hpp"

#include <map>
#include <set>

namespace jitrig {

Finding finding_of(SourceFault fault);

/// What is wrong with the objects that a program registered, and with how it did so.
class Registrations {
public:
  explicit Registrations(const Abi& abi) : abi_(abi) {}

  void add(const record::Unit& unit);
  void add(const record::RefusedObject& object);
  void add(const record::UnitCode& code);
  void add(SourceFault fault);
  void add(const record::InterfaceUsed& used);
  /// For what one of perf's files describes.
  void note_publication() { has_units_ = true; }
  void examine(const CodeUnit& unit, bool has_run);

  void report(Result& result);
  InterfaceUse use() const { return use_; }
  /// Why no code was published; empty when some was.
  std::string why_nothing_registered() const;

private:
  struct Waiting {
    std::size_t number = 0;
    std::shared_ptr<CodeUnit> unit{};
  };

  void lint(const CodeUnit& unit, std::size_t number, Memory* code);

  const Abi& abi_;
  std::size_t count_ = 0;
  bool has_units_ = false;
  /// Objects whose code has yet to run, and so may not have been written.
  std::map<Id, Waiting> waiting_;
  std::map<std::size_t, std::vector<Finding>> object_findings_;
  std::vector<Finding> protocol_findings_;
  std::set<std::string> reported_; ///< Codes, each with its function.
  std::set<std::string> unchecked_;
  InterfaceUse use_ = InterfaceUse::absent;
  std::set<std::string> incomplete_files_;
};

} // namespace jitrig
