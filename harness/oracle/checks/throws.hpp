// What real exceptions show: where they land, and where they stop.
#pragma once

#include "harness/object/tables/lsda.hpp"
#include "harness/oracle/judge/judge.hpp"
#include "harness/oracle/row_finder.hpp"
#include "harness/oracle/site_cache.hpp"

namespace jitrig {

/// It belongs to one thread, and is used under the process's lock.
class Throws {
public:
  Throws(const CodeMap& code, InstanceMap& instances, const RowFinder& rows, Scribe& scribe,
         Judge& judge, const Abi& abi)
      : abi_(abi), code_(code), instances_(instances), rows_(rows), scribe_(scribe), judge_(judge) {
  }

  /// Whether a landing from `from`, in the frame at `depth`, is of an exception that crosses chosen
  /// code. It needs no lock.
  bool crosses_chosen_code(const CallStack& stack, std::size_t depth, const Site& from) const;
  void check_landing(const CallStack& stack, std::size_t depth, const Site& to, Machine& machine);
  /// The top frame is the unwinder's, and is about to take a backtrace.
  void check_backtrace(const CallStack& stack, Memory& memory);
  /// As the process ends: if that is in the middle of a throw, says which frame stopped it.
  void explain_failure(CallStack& stack, Machine& machine);

private:
  std::optional<Lsda> find_lsda(const Site& call, Memory& memory);
  const FoundRow* row_at_call(const Site& call, Memory& memory) const;
  std::string why_throw_stops(const Activation& callee, Activation& frame, Machine& machine);

  const Abi& abi_;
  const CodeMap& code_;
  InstanceMap& instances_;
  const RowFinder& rows_;
  Scribe& scribe_;
  Judge& judge_;
};

} // namespace jitrig
