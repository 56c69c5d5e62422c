#pragma once

#include "harness/oracle/samples/sampler.hpp"
#include "harness/plugin/walker.hpp"

namespace jitrig {

/// Shows each sample of one process to the real readers that were asked for. It is used under the
/// lock.
class RealReaders {
public:
  RealReaders(const Target& target, Oracle& oracle, Correspondent& correspondent);

  /// It needs no lock.
  bool may_be_due(const Site& site, GuestThread& thread) const {
    return (!walker_ || walker_->is_ready() ||
            !has_told_of_wait_.load(std::memory_order_relaxed)) &&
           sampler_.may_be_due(site, thread.inspector.tracker().stack().top(), thread.machine);
  }
  /// From the callback before the site's instruction, which returns to `host_pc`.
  void ask(GuestThread& thread, Site& site, std::uintptr_t host_pc);

  /// A debugger that stays attached must hear of each change to GDB's list.
  void note_registration(Machine& machine);
  /// `file` is negative for anonymous memory.
  void note_mapping(AddressRange range, bool is_executable, int file, std::uint64_t offset);
  void note_made_executable(AddressRange range);
  void note_unmapping(AddressRange range);
  Walker* walker() { return walker_ ? &*walker_ : nullptr; }

private:
  void halt_for_debuggers(GuestThread& thread, const Site& site, const Sample& sample);
  void send_to_profiler(const Sample& sample, Machine& machine);

  Oracle& oracle_;
  Correspondent& correspondent_;
  const RealReaderSettings& settings_;
  Sampler sampler_;
  std::optional<Walker> walker_;
  std::atomic<bool> has_told_of_wait_ = false;
  std::map<Address, message::Mapped> file_mappings_; ///< By their start.
};

} // namespace jitrig
