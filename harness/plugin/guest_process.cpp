#include "harness/plugin/guest_process.hpp"

#include "harness/plugin/bridge_fit.hpp"
#include "harness/plugin/vdso.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

namespace jitrig {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local unsigned lock_depth = 0;
[[gnu::tls_model("initial-exec")]] thread_local FollowedExec* pending_exec = nullptr;

} // namespace

void GuestProcess::install(const Launch& launch) {
  const FileDescriptor channel(launch.files.channel);
  instance_ = new GuestProcess(channel.get(), *launch.target, start_program(launch));
}

GuestProcess::GuestProcess(int channel, const Target& target, const StartedProgram& program)
    : channel_(channel), correspondent_(channel_, target, true),
      oracle_(target, correspondent_, oracle_options()), lock_(oracle_.options.lock),
      planner_(oracle_.sites, oracle_.rows, oracle_.code, oracle_.files, oracle_.scribe,
               oracle_.needs_exact_states(), correspondent_.settings().real_readers.has_any()),
      mappings_(oracle_.files, oracle_.scribe, target.abi, program,
                oracle_.instances.chooser().chooses_by_name()),
      perf_files_(target.abi, oracle_.code, oracle_.scribe,
                  {[this](Origin origin) { oracle_.instances.expect_records(origin); },
                   [this](Address address) { return mappings_.is_in_data_file(address); }}),
      real_readers_(target, oracle_, correspondent_), program_(program.path) {
  correspondent_.writer().reach_from_jitrigs_root = reach_from_jitrigs_root;
  reserve_.reserve(std::size_t{1} << 20U);
  oracle_.instances.is_generated = [this](Address pc, Memory& memory) {
    return is_generated(pc, memory);
  };
  oracle_.instances.aliases_of = [this](Address address) { return mappings_.aliases_of(address); };
  oracle_.sites.on_retired = [](AddressRange range) {
    jitrig_qemu_forget_code(range.begin, range.size());
  };
}

void GuestProcess::lock() {
  jitrig_qemu_lock();
  ++lock_depth;
}

/// Whatever was learnt is sent before the guest goes on, so that no death can lose it.
void GuestProcess::unlock() {
  --lock_depth;
  if (lock_depth == 0) {
    instance_->correspondent_.flush();
  }
  jitrig_qemu_unlock();
}

OracleOptions GuestProcess::oracle_options() {
  OracleOptions options = correspondent_.oracle_options([this](message::Halted& halted) {
    GuestThread& any = **threads_.begin();
    std::size_t size = 0;
    const Address address = jitrig_qemu_auxiliary_vector(any.machine.cpu(), &size);
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(layout_.memory_base + address);
    halted.auxiliary_vector.assign(bytes, bytes + size);
    halted.program = jitrig_qemu_real_program();
    halted.sysroot = jitrig_qemu_sysroot();
    halted.process = oracle_.scribe.process();
    halted.files_version = oracle_.files.version();
  });
  options.lock = {lock, unlock};
  return options;
}

void GuestProcess::fail(const std::string& reason, bool is_limit) {
  lock();
  report_checks();
  correspondent_.say(message::Failed{reason, is_limit});
  correspondent_.flush();
  channel_.wake_reader();
  kill(getpid(), SIGKILL);
  _exit(1);
}

void GuestProcess::fail_for_exception() {
  try {
    if (const std::exception_ptr uncaught = std::current_exception()) {
      std::rethrow_exception(uncaught);
    }
    fail("the plugin was terminated");
  } catch (const std::bad_alloc&) {
    lock();
    reserve_ = Bytes();
    fail("out of memory");
  } catch (const std::exception& error) {
    fail(error.what());
  }
}

void GuestProcess::load_vdso(std::span<std::uint8_t> page) const {
  mend_vdso(target_of(oracle_.abi), page);
}

GuestThread& GuestProcess::start_thread(jitrig_cpu* cpu) {
  const Locked locked(lock_);
  const bool is_first = layout_.readable == 0;
  if (is_first) {
    QemuMachine::lay_out(oracle_.abi, cpu, layout_);
    planner_.passes_registers(layout_.passed);
    const char* requested = std::getenv("QEMU_CPU");
    correspondent_.say(
        message::Started{program_, cpu_, requested != nullptr ? requested : "",
                         correspondent_.settings().sysroot == jitrig_qemu_sysroot()});
  }
  GuestThread& thread = *new GuestThread(oracle_, layout_, cpu);
  if (is_first) {
    thread.machine.stand_at(jitrig_qemu_pc(cpu));
    require_fit(oracle_.abi, jitrig_qemu_fit(cpu), thread.machine);
  }
  threads_.insert(&thread);
  layout_.has_threads = threads_.size() > 1;
  layout_.company.join();
  return thread;
}

void GuestProcess::end_thread(GuestThread& thread) {
  const Locked locked(lock_);
  thread.inspector.report_visits();
  thread.inspector.finish();
  threads_.erase(&thread);
  delete &thread;
}

const std::vector<Probe>& GuestProcess::translate(GuestThread& thread, Block block) {
  const Locked locked(lock_);
  const Address first = block.bounds.front();
  // Not every way of adding to a file is an event, but each is a system call.
  if (const std::uint64_t company = layout_.company.look();
      company != company_at_catching_up_ && oracle_.code.unit_at(first, Origin::file) == nullptr) {
    company_at_catching_up_ = company;
    perf_files_.catch_up(thread.machine);
  }
  if (Walker* walker = real_readers_.walker()) {
    walker->note_run(first);
  }
  block.is_called = thread.inspector.is_calling(first | block.mode);
  const std::vector<Probe>& probes = planner_.plan(block, thread.machine);
  has_left_loader_ = has_left_loader_ || mappings_.is_past_loader(first);
  offer_to_free();
  return probes;
}

void GuestProcess::record_opening(GuestThread& thread, const Site& site) {
  if (site.instance->opening_budget <= 0) {
    return;
  }
  const Locked locked(lock_);
  // It is translated again without this probe, so that hot code does not go on paying.
  if (thread.inspector.record_opening(site, thread.machine)) {
    jitrig_qemu_forget_code(site.instance->range.begin, site.instance->range.size());
  }
}

bool GuestProcess::is_generated(Address pc, Memory& memory) {
  const Address first = oracle_.abi.without_mode(pc);
  mappings_.load_deferred(first);
  if (jitrig_qemu_is_own_code(first) || oracle_.files.file_at(first) != nullptr ||
      oracle_.is_signal_trampoline(first)) {
    return false;
  }
  if (!layout_.has_threads) {
    oracle_.look_for_silent_entries(first, memory);
  }
  report_alias(first);
  return true;
}

void GuestProcess::report_alias(Address running) {
  for (const Address alias : mappings_.aliases_of(running)) {
    CodeUnit* unit = oracle_.code.unit_at(alias);
    const auto function = unit != nullptr && unit->is_generated() && !unit->has_run &&
                                  oracle_.code.unit_at(running) == nullptr
                              ? unit->function_at(alias)
                              : std::nullopt;
    if (function) {
      correspondent_.write(wrong_mapping(function->name, unit->origin));
    }
  }
}

void GuestProcess::offer_to_free() {
  if (const std::size_t ended = oracle_.instances.ended(); ended >= next_freeing_) {
    // The thread that asks may end first, so it is asked again after as many more.
    next_freeing_ = 2 * ended;
    jitrig_qemu_stop_all();
  } else if (oracle_.instances.is_crowded()) {
    jitrig_qemu_stop_all();
  }
}

void GuestProcess::free_ended_instances() {
  const Locked locked(lock_);
  report_visits();
  InUse in_use;
  std::size_t work = oracle_.parked.size();
  oracle_.parked.keep_sites(in_use);
  for (GuestThread* thread : threads_) {
    work += thread->inspector.tracker().stack().depth() + thread->inspector.cache_size() / 2;
    thread->inspector.keep_sites(in_use);
  }
  oracle_.sites.free_ended(in_use);
  // Memory that is freed soon is used again while it is in the CPU's cache. But the more there is
  // to look through and to forget, the more rarely it is done.
  next_freeing_ = oracle_.instances.ended() + work / 8;
}

void GuestProcess::call_hook(GuestThread& thread, const Site& site) {
  if (site.instance != nullptr && site.instance->unit->is_generated()) {
    oracle_.guard_table(*site.instance, thread.machine);
    return;
  }
  const Locked locked(lock_);
  const Address address = oracle_.abi.without_mode(site.pc);
  thread.machine.stand_at(site.pc);
  if (CodeSource* source = oracle_.files.listener_at(address)) {
    source->on_hook(address, thread.machine);
    if (source == &oracle_.jit) {
      real_readers_.note_registration(thread.machine);
    } else if (elf_facts(oracle_.abi).has_exidx && site.instance != nullptr &&
               site.instance->name.ends_with("_Unwind_Backtrace")) {
      thread.inspector.check_backtrace(thread.machine);
    }
  }
}

void GuestProcess::count_instructions(GuestThread& thread, std::uint64_t count) {
  const std::uint64_t limit = correspondent_.settings().instruction_limit;
  // The total is shared, so it is added to in parts that are small beside the limit.
  thread.uncounted_instructions += count;
  if (thread.uncounted_instructions <= std::min<std::uint64_t>(limit >> 10U, 4096)) {
    return;
  }
  const std::uint64_t total =
      channel_.count_instructions(std::exchange(thread.uncounted_instructions, 0));
  if (total > limit) {
    fail(fmt::format("the guest ran past the limit of {} instructions", limit), true);
  }
}

void GuestProcess::map(GuestThread* thread, AddressRange range, bool is_executable, int file,
                       std::uint64_t offset) {
  const Locked locked(lock_);
  change_protection();
  mappings_.add(range, is_executable, file, offset,
                thread != nullptr ? jitrig_qemu_pc(thread->machine.cpu()) : 0);
  real_readers_.note_mapping(range, is_executable, file, offset);
  if (is_executable && file >= 0) {
    perf_files_.note_executable_mapping(file);
  }
}

void GuestProcess::make_executable(AddressRange range) {
  const Locked locked(lock_);
  real_readers_.note_made_executable(range);
}

void GuestProcess::unmap(AddressRange range) {
  const Locked locked(lock_);
  change_protection();
  mappings_.remove(range);
  real_readers_.note_unmapping(range);
  oracle_.instances.unmap(range);
  oracle_.parked.unmap(range);
  offer_to_free();
}

void GuestProcess::open(const char* path, int file) {
  if (PerfFiles::is_perfs_name(path)) {
    const Locked locked(lock_);
    perf_files_.note_open(file);
  }
}

void GuestProcess::after_write(GuestThread& thread, int file) {
  if (perf_files_.may_follow(file)) {
    const Locked locked(lock_);
    perf_files_.catch_up(thread.machine);
  }
}

void GuestProcess::before_fork(GuestThread& thread) {
  parent_at_fork_ = getpid();
  thread.sp_at_fork = thread.machine.value(oracle_.abi.slot_of(oracle_.abi.stack_pointer));
}

void GuestProcess::after_fork(GuestThread& thread) {
  const Locked locked(lock_);
  correspondent_.note_fork();
  correspondent_.say(message::Forked{parent_at_fork_});
  threads_ = {&thread};
  oracle_.scribe.start_process();
  perf_files_.note_fork();
  if (Walker* walker = real_readers_.walker()) {
    walker->after_fork();
  }
  layout_.has_threads = false;
  layout_.company.disband();
  thread.inspector.after_fork(thread.sp_at_fork !=
                              thread.machine.value(oracle_.abi.slot_of(oracle_.abi.stack_pointer)));
}

void GuestProcess::report_checks() {
  for (GuestThread* thread : threads_) {
    thread->inspector.report_checks();
    thread->inspector.send_openings();
  }
  report_visits();
}

void GuestProcess::report_visits() {
  for (GuestThread* thread : threads_) {
    thread->inspector.report_visits();
  }
  oracle_.scribe.report_visits();
}

void GuestProcess::before_seclusion() {
  const Locked locked(lock_);
  hide_lifelines(correspondent_.settings(), channel_);
}

void GuestProcess::note_lack(const char* what) {
  const Locked locked(lock_);
  correspondent_.say(message::Lacked{what});
}

void GuestProcess::before_exec(jitrig_exec& call) {
  const Locked locked(lock_);
  report_checks();
  perf_files_.catch_up((*threads_.begin())->machine);
  if (Walker* walker = real_readers_.walker()) {
    walker->before_exec();
  }
  pending_exec = new FollowedExec(call, correspondent_, channel_);
}

void GuestProcess::after_failed_exec() {
  const Locked locked(lock_);
  const std::unique_ptr<FollowedExec> failed(std::exchange(pending_exec, nullptr));
  failed->note_failure();
}

void GuestProcess::end(GuestThread* thread, const jitrig_end& how) {
  const Locked locked(lock_);
  report_checks();
  if (!threads_.empty()) {
    Memory& memory = (thread != nullptr ? thread : *threads_.begin())->machine;
    perf_files_.finish(memory);
    oracle_.frames.verify_all(memory);
  }
  if (thread != nullptr) {
    thread->inspector.explain_failed_throw(thread->machine);
  }
  message::Ended ended{has_left_loader_, how.signal, how.is_earned};
  ended.processor_seconds = own_processor_seconds();
  if (thread != nullptr && !thread->inspector.is_marked()) {
    ended.pc = jitrig_qemu_pc(thread->machine.cpu());
    const Address address = oracle_.abi.without_mode(ended.pc);
    ended.instruction = read_readable(thread->machine, {address, address + max_instruction_size});
  }
  correspondent_.say(std::move(ended));
}

} // namespace jitrig
