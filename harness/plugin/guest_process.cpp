#include "harness/plugin/guest_process.hpp"

#include "harness/relay/program.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <mutex>

namespace jitrig {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local unsigned lock_depth = 0;
[[gnu::tls_model("initial-exec")]] thread_local FollowedExec* pending_exec = nullptr;

} // namespace

void GuestProcess::install(int channel, const Target& target) {
  instance_ = new GuestProcess(channel, target);
}

GuestProcess::GuestProcess(int channel, const Target& target)
    : channel_(channel), correspondent_(channel_, target, true),
      oracle_(target, correspondent_, oracle_options()), planner_(oracle_),
      mappings_(oracle_, correspondent_.selector()) {
  reserve_.reserve(std::size_t{1} << 20U);
  oracle_.sites.on_ownerless = [this](Address pc, Memory& memory) { find_owner(pc, memory); };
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
  if (--lock_depth == 0) {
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
  });
  options.lock = lock;
  options.unlock = unlock;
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
    throw;
  } catch (const std::bad_alloc&) {
    lock();
    reserve_ = Bytes();
    fail("out of memory");
  } catch (const std::exception& error) {
    fail(error.what());
  }
}

GuestThread& GuestProcess::start_thread(jitrig_cpu* cpu) {
  const std::lock_guard locked(oracle_);
  if (layout_.readable == 0) {
    QemuMachine::lay_out(oracle_.abi, cpu, layout_);
    const char* requested = std::getenv("QEMU_CPU");
    correspondent_.say(
        message::Started{jitrig_qemu_program(), cpu_, requested != nullptr ? requested : "",
                         correspondent_.settings().sysroot == jitrig_qemu_sysroot()});
  }
  GuestThread& thread = *new GuestThread(oracle_, layout_, cpu, shortcuts_);
  threads_.insert(&thread);
  layout_.has_threads = threads_.size() > 1;
  return thread;
}

void GuestProcess::end_thread(GuestThread& thread) {
  const std::lock_guard locked(oracle_);
  thread.inspector.finish();
  threads_.erase(&thread);
  delete &thread;
}

const std::vector<Probe>& GuestProcess::translate(GuestThread& thread, const Block& block) {
  const std::lock_guard locked(oracle_);
  const auto is_in_file = [&](Address address) {
    const CodeUnit* unit = oracle_.code.unit_at(address);
    return unit != nullptr && !unit->is_generated();
  };
  if (const Address first = block.bounds.front();
      !is_in_file(first) || !is_in_file(block.bounds.back() - 1)) {
    perf_files_.catch_up(thread.machine);
    CodeUnit* unit = oracle_.code.unit_at(first, Origin::unpublished);
    if (unit != nullptr && unit->object.functions().at(0).range.begin != first &&
        thread.inspector.is_calling(first | block.mode)) {
      oracle_.add_unpublished(first | block.mode, thread.machine);
    }
    for (const Address address : block.bounds.first(block.bounds.size() - 1)) {
      if (oracle_.code.unit_at(address) == nullptr) {
        find_owner(address | block.mode, thread.machine);
      }
    }
  }
  has_left_loader_ = has_left_loader_ || mappings_.is_past_loader(block.bounds.front());
  return planner_.plan(block, thread.machine);
}

void GuestProcess::find_owner(Address pc, Memory& memory) {
  const Address first = oracle_.abi.without_mode(pc);
  if (jitrig_qemu_is_own_code(first) || mappings_.adopt(first) ||
      oracle_.files.file_at(first) != nullptr || oracle_.is_signal_trampoline(first)) {
    return;
  }
  // Its entry may have been linked in silence. Another thread could be editing the list, though.
  if (!layout_.has_threads && !oracle_.has_met_page(first)) {
    oracle_.files.audit(memory);
  }
  report_alias(first);
  if (oracle_.code.unit_at(first) == nullptr) {
    oracle_.add_unpublished(pc, memory);
  }
}

/// A JIT that writes through one mapping and runs through another must register the second.
void GuestProcess::report_alias(Address running) {
  for (const Address alias : mappings_.aliases_of(running)) {
    CodeUnit* unit = oracle_.code.unit_at(alias);
    const auto function = unit != nullptr && unit->origin > Origin::unpublished &&
                                  oracle_.code.unit_at(running) == nullptr
                              ? unit->function_at(alias)
                              : std::nullopt;
    if (function && !unit->has_run) {
      correspondent_.write(
          SourceFault{"wrong-mapping", function->name,
                      "it is registered in one mapping of its memory, and runs in another",
                      readers_of(unit->origin)});
    }
  }
}

void GuestProcess::call_hook(GuestThread& thread, const Site& site) {
  if (site.function != nullptr && site.function->unit->is_generated()) {
    oracle_.guard_table(*site.function, thread.machine);
    return;
  }
  const std::lock_guard locked(oracle_);
  const Address address = oracle_.abi.without_mode(site.pc);
  thread.machine.stand_at(site.pc);
  if (CodeSource* source = oracle_.files.listener_at(address)) {
    source->on_hook(address, thread.machine);
  }
}

void GuestProcess::count_instructions(GuestThread& thread, std::uint64_t count) {
  const std::uint64_t limit = correspondent_.settings().instruction_limit;
  // The total is shared, so it is added to in parts that are small beside the limit.
  if ((thread.uncounted_instructions += count) > std::min<std::uint64_t>(limit >> 10U, 4096) &&
      channel_.count_instructions(std::exchange(thread.uncounted_instructions, 0)) > limit) {
    fail(fmt::format("the guest ran past the limit of {} instructions", limit), true);
  }
}

void GuestProcess::map(AddressRange range, bool is_executable, int file, std::uint64_t offset) {
  const std::lock_guard locked(oracle_);
  change_protection();
  mappings_.add(range, is_executable, file, offset);
  if (is_executable && file >= 0) {
    perf_files_.note_executable_mapping(file);
  }
}

void GuestProcess::unmap(AddressRange range) {
  const std::lock_guard locked(oracle_);
  change_protection();
  mappings_.remove(range);
  oracle_.code.forget_unregistered(range);
}

void GuestProcess::open(const char* path, int file) {
  if (PerfFiles::is_perfs_name(path)) {
    const std::lock_guard locked(oracle_);
    perf_files_.note_open(file);
  }
}

void GuestProcess::after_write(GuestThread& thread, int file) {
  if (perf_files_.may_follow(file)) {
    const std::lock_guard locked(oracle_);
    perf_files_.catch_up(thread.machine);
  }
}

void GuestProcess::before_fork(GuestThread& thread) {
  parent_at_fork_ = getpid();
  thread.sp_at_fork = thread.machine.value(oracle_.abi.slot_of(oracle_.abi.stack_pointer));
}

void GuestProcess::after_fork(GuestThread& thread) {
  const std::lock_guard locked(oracle_);
  correspondent_.note_fork();
  correspondent_.say(message::Forked{parent_at_fork_});
  threads_ = {&thread};
  perf_files_.forget_all();
  layout_.has_threads = false;
  thread.inspector.after_fork(thread.sp_at_fork !=
                              thread.machine.value(oracle_.abi.slot_of(oracle_.abi.stack_pointer)));
}

void GuestProcess::report_checks() {
  for (GuestThread* thread : threads_) {
    thread->inspector.report_checks();
  }
}

void GuestProcess::before_exec(jitrig_exec& call) {
  const std::lock_guard locked(oracle_);
  report_checks();
  pending_exec = new FollowedExec(call, correspondent_, channel_);
}

void GuestProcess::after_failed_exec() {
  const std::lock_guard locked(oracle_);
  const std::unique_ptr<FollowedExec> failed(std::exchange(pending_exec, nullptr));
  failed->note_failure();
}

void GuestProcess::end(GuestThread* thread) {
  const std::lock_guard locked(oracle_);
  report_checks();
  if (!threads_.empty()) {
    Memory& memory = (thread != nullptr ? thread : *threads_.begin())->machine;
    perf_files_.finish(memory);
    oracle_.frames.verify_all(memory);
  }
  if (thread != nullptr) {
    thread->inspector.explain_failed_throw(thread->machine);
  }
  message::Ended ended{has_left_loader_};
  if (thread != nullptr && !thread->inspector.is_marked()) {
    ended.pc = jitrig_qemu_pc(thread->machine.cpu());
    const Address address = oracle_.abi.without_mode(ended.pc);
    ended.instruction = read_readable(thread->machine, {address, address + max_instruction_size});
  }
  correspondent_.say(std::move(ended));
}

} // namespace jitrig
