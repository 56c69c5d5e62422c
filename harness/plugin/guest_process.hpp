#pragma once

#include "harness/plugin/exec_follower.hpp"
#include "harness/plugin/file_mappings.hpp"
#include "harness/plugin/guest_thread.hpp"
#include "harness/plugin/perf_files.hpp"
#include "harness/plugin/real_readers.hpp"

#include "harness/relay/correspondent.hpp"

#include <unordered_set>

namespace jitrig {

/// The oracle in one QEMU process. Each public function takes the lock for itself.
class GuestProcess {
public:
  /// There is one, which is never destroyed: other threads run on while the process exits.
  static void install(const Launch& launch);
  static GuestProcess& instance() { return *instance_; }

  /// Tells jitrig, and kills the process.
  [[noreturn]] void fail(const std::string& reason, bool is_limit = false);
  /// For one that nothing has caught.
  [[noreturn]] void fail_for_exception();

  const Abi& abi() const { return oracle_.abi; }
  void choose_cpu(const char* name) { cpu_ = name; }
  void load_vdso(std::span<std::uint8_t> page) const;
  GuestThread& start_thread(jitrig_cpu* cpu);
  void end_thread(GuestThread& thread);
  /// Returns the probes, which are good until the next block.
  const std::vector<Probe>& translate(GuestThread& thread, Block block);
  void call_hook(GuestThread& thread, const Site& site);
  void sample(GuestThread& thread, Site& site, std::uintptr_t host_pc) {
    if (real_readers_.may_be_due(site, thread)) [[unlikely]] {
      const Locked locked(lock_);
      real_readers_.ask(thread, site, host_pc);
    }
  }
  void record_opening(GuestThread& thread, const Site& site);
  bool limits_instructions() const { return correspondent_.settings().instruction_limit != 0; }
  void count_instructions(GuestThread& thread, std::uint64_t count);

  /// `thread` is null for QEMU's own loader.
  void map(GuestThread* thread, AddressRange range, bool is_executable, int file,
           std::uint64_t offset);
  void make_executable(AddressRange range);
  void unmap(AddressRange range);
  Company& company() { return layout_.company; }
  void change_protection() { ++layout_.map_version; }

  void open(const char* path, int file);
  void after_write(GuestThread& thread, int file);
  void before_fork(GuestThread& thread);
  void after_fork(GuestThread& thread);
  void before_seclusion();
  void note_lack(const char* what);
  void before_exec(jitrig_exec& call);
  void after_failed_exec();
  void end(GuestThread* thread, const jitrig_end& how);
  /// While no thread is in a block.
  void free_ended_instances();

private:
  GuestProcess(int channel, const Target& target, const StartedProgram& program);

  static void lock();
  static void unlock();
  OracleOptions oracle_options();
  bool is_generated(Address pc, Memory& memory);
  void offer_to_free();
  void report_alias(Address running);
  void report_checks();
  void report_visits();

  static inline GuestProcess* instance_ = nullptr;

  /// Freed when memory runs out, so that this can be said.
  Bytes reserve_;
  Channel channel_;
  Correspondent correspondent_;
  Oracle oracle_;
  const ProcessLock& lock_;
  Planner planner_;
  FileMappings mappings_;
  PerfFiles perf_files_;
  RealReaders real_readers_;
  FlatMachine::Layout layout_;
  std::unordered_set<GuestThread*> threads_;
  std::string program_;
  std::string cpu_;
  std::size_t next_freeing_ = 16; ///< How many instances may have ended before that is asked for.
  std::uint64_t company_at_catching_up_ = 0;
  bool has_left_loader_ = false;
  std::int32_t parent_at_fork_ = 0;
};

} // namespace jitrig
