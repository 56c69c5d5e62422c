// The two places where a walk comes to a frame that made no call: a stack's end, and the stub to
// which a signal's handler returns.
#pragma once

#include "harness/code/sources/loaded_files.hpp"
#include "harness/oracle/calls/parked_stacks.hpp"
#include "harness/oracle/judge/judge.hpp"
#include "harness/oracle/row_finder.hpp"
#include "harness/oracle/site_cache.hpp"

namespace jitrig {

/// It belongs to one thread, and is used under the process's lock.
class StackEnds {
public:
  StackEnds(SiteCache& sites, const RowFinder& rows, const LoadedFiles& files,
            const ParkedStacks& parked, Scribe& scribe, Judge& judge)
      : abi_(sites.abi()), sites_(sites), rows_(rows), files_(files), parked_(parked),
        scribe_(scribe), judge_(judge) {}

  /// `callee` was called by the first frame of a stack. `started` is that frame, if it is a fiber's
  /// first function, and otherwise null.
  void check_first_frame(const Activation& callee, const Activation* started, Machine& machine);
  void check_signal_stub(const Activation& handler, Activation& signal, Machine& machine);

private:
  /// A caller, with the address at which it resumes, and the readers that go on to it.
  struct Onward {
    RegisterSet caller{};
    Readers readers = 0;
  };

  std::optional<Onward> walk_on(const Site& call, const RegisterSet& registers, Machine& machine);
  bool follows_a_call(Address return_address, Memory& memory) const;

  const Abi& abi_;
  SiteCache& sites_;
  const RowFinder& rows_;
  const LoadedFiles& files_;
  const ParkedStacks& parked_;
  Scribe& scribe_;
  Judge& judge_;
};

} // namespace jitrig
