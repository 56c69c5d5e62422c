#pragma once

// Turns the tables of a scenario file into a `Plan`.

#include "harness/scenario/reader.hpp"
#include "harness/scenario/scenario.hpp"

#include <set>

namespace jitrig::scenario {

constexpr std::uint32_t max_line = 1'000'000;
constexpr std::size_t max_functions = 100'000;

/// A plan in the making, with the names that its later parts may use.
struct Draft {
  Plan plan{};
  /// What each `[function.NAME]` stands for: itself, or with `count` its copies.
  std::map<std::string, Names> groups{};
  std::set<std::string> functions{}; ///< The host's too.
  /// The objects that a step means by a name: an object's, a function's or a group's.
  std::map<std::string, Names> objects{};
  /// Uses of functions, to be checked once all are known.
  std::vector<Value> references{};
  std::vector<Value> inlined{}; ///< Those of them that are inlined.
  bool has_managed_code = false;

  std::string refer_to_function(const Value& name);
  void check_references() const;
  void need(Capability capability);
};

/// The keys that a stub's statements and a managed function's share.
template <typename Statement> void read_statement_start(const Table& table, Statement& statement) {
  if (const auto line = table["line"]) {
    statement.line = line->number<std::uint32_t>(1, max_line);
  }
  if (const auto when = table["when"]) {
    statement.when = when->choice<guest::Condition>({"always", "zero", "nonzero"});
  }
  if (const auto set = table["set"]) {
    statement.set = static_cast<std::int64_t>(set->word());
  }
  if (const auto add = table["add"]) {
    statement.add = add->number(-1000, 1000);
  }
}

guest::FrameShape read_frame(const Value& value);
guest::Stub read_stub(Draft& draft, const Table& function);
guest::ManagedCode read_managed(Draft& draft, const Table& function);
void read_functions(Draft& draft, const Value& functions);
/// Copies each inlined function's statements into its calls, once all are read.
void expand_inlined_calls(Draft& draft);
/// Must be called even when there are none, to give each function its own.
void read_objects(Draft& draft, const std::optional<Value>& objects);
void read_steps(Draft& draft, const Value& steps);
void read_findings(Draft& draft, const Value& findings);

} // namespace jitrig::scenario
