#pragma once

#include "harness/engine/qemu/stub_client.hpp"
#include "harness/engine/watch.hpp"

#include <set>

namespace jitrig {

/// The addresses at which QEMU must stop, for whatever reason. It hears of changes only when it is
/// about to run, so a debugger that removes and inserts them all at each stop costs nothing.
class StubBreakpoints {
public:
  explicit StubBreakpoints(StubClient& stub) : stub_(stub) {}

  void add(Address address);
  void remove(Address address);
  bool contains(Address address) const { return wanted_.contains(address); }
  /// A thread may report a breakpoint some time after it was removed.
  bool was_ever_inserted(Address address) const { return inserted_.contains(address); }
  /// Leaves out `lifted` until the next call.
  void send(std::optional<Address> lifted = {});

private:
  StubClient& stub_;
  PointSet wanted_;
  std::set<Address> changed_;
  std::unordered_map<Address, bool> inserted_;
};

} // namespace jitrig
