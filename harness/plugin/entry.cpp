// Where QEMU calls the plugin. Nothing up there catches an exception, so one ends the process
// through `GuestProcess::fail_for_exception`.

#include "harness/plugin/guest_process.hpp"

#include <cstdio>
#include <exception>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace jitrig {
namespace {

GuestThread& as_thread(void* thread) { return *static_cast<GuestThread*>(thread); }
BlockInspector& inspector_of(void* thread) { return as_thread(thread).inspector; }
Site& as_site(void* site) { return *static_cast<Site*>(site); }
Segment& as_segment(void* segment) { return *static_cast<Segment*>(segment); }
GuestProcess& process() { return GuestProcess::instance(); }

void on_arrive(void* thread, void* site, Address sp, Address /*none*/) {
  inspector_of(thread).arrive(as_site(site), sp);
}

void on_arrive_and_run(void* thread, void* segment, Address sp, Address given) {
  inspector_of(thread).arrive_and_run(as_segment(segment), sp, given);
}

void on_start_and_run(void* thread, void* segment, Address sp, Address given) {
  inspector_of(thread).start_and_run(as_segment(segment), sp, given);
}

void on_run(void* thread, void* segment, Address sp, Address given) {
  inspector_of(thread).run(as_segment(segment), sp, given);
}

void on_hook(void* thread, void* site, Address /*none*/, Address /*none*/) {
  process().call_hook(as_thread(thread), as_site(site));
}

void on_stack_load(void* thread, void* site, Address /*none*/, Address /*none*/) {
  inspector_of(thread).load_stack_pointer(as_site(site));
}

void on_vectors(void* thread, void* site, Address /*none*/, Address /*none*/) {
  inspector_of(thread).look_at_vectors(as_site(site));
}

void on_opening(void* thread, void* site, Address /*none*/, Address /*none*/) {
  process().record_opening(as_thread(thread), as_site(site));
}

/// QEMU must call it directly, since the return address says which instruction this is.
void on_sample(void* thread, void* site, Address /*none*/, Address /*none*/) {
  process().sample(as_thread(thread), as_site(site),
                   reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)));
}

void on_counted_block(void* thread, void* count, Address /*none*/, Address /*none*/) {
  process().count_instructions(as_thread(thread), reinterpret_cast<std::uintptr_t>(count));
}

// ThreadSanitizer cannot see how QEMU hands a block to other threads, or how it stops them all.
#ifdef __SANITIZE_THREAD__
char to_blocks, from_blocks;
void hand_to_blocks() { __tsan_release(&to_blocks); }
void take_from_blocks() { __tsan_acquire(&from_blocks); }
template <auto callback>
constexpr auto in_block = [](void* thread, void* data, Address first, Address second) {
  __tsan_acquire(&to_blocks);
  callback(thread, data, first, second);
  __tsan_release(&from_blocks);
};
#else
void hand_to_blocks() {}
void take_from_blocks() {}
template <auto callback> constexpr auto in_block = callback;
#endif

void on_all_stopped() {
  take_from_blocks();
  process().free_ended_instances();
  hand_to_blocks();
}

void insert(const Probe& probe, const Abi& abi) {
  jitrig_call call{.index = probe.index,
                   .callback = nullptr,
                   .data = probe.data,
                   .needs_mark = probe.needs_mark,
                   .registers = {abi.stack_pointer},
                   .register_count = 0};
  const auto give_segment_to = [&](auto callback) {
    call.callback = callback;
    call.register_count = 1;
    for (const Slot slot :
         {as_segment(probe.data).given.base, as_segment(probe.data).given.index}) {
      if (slot != no_slot) {
        call.registers[call.register_count] = abi.registers[slot].dwarf;
        ++call.register_count;
      }
    }
  };
  switch (probe.kind) {
  case Probe::Kind::arrive:
    call.callback = in_block<on_arrive>;
    call.register_count = 1;
    break;
  case Probe::Kind::arrive_and_run:
    give_segment_to(in_block<on_arrive_and_run>);
    break;
  case Probe::Kind::start_and_run:
    give_segment_to(in_block<on_start_and_run>);
    break;
  case Probe::Kind::run:
    give_segment_to(in_block<on_run>);
    break;
  case Probe::Kind::hook:
    call.callback = in_block<on_hook>;
    break;
  case Probe::Kind::vectors:
    call.callback = in_block<on_vectors>;
    break;
  case Probe::Kind::opening:
    call.callback = in_block<on_opening>;
    break;
  case Probe::Kind::sample:
    call.callback = on_sample;
    break;
  case Probe::Kind::load_stack_pointer:
    call.callback = in_block<on_stack_load>;
    break;
  case Probe::Kind::mark:
    jitrig_qemu_set_mark(probe.index, reinterpret_cast<std::uintptr_t>(probe.data));
    return;
  }
  jitrig_qemu_call(&call);
}

void translate(GuestThread& thread, const jitrig_block& block) {
  if (process().limits_instructions()) {
    jitrig_call count{};
    count.callback = on_counted_block;
    count.data = reinterpret_cast<void*>(block.count);
    jitrig_qemu_call(&count);
  }
  for (const Probe& probe :
       process().translate(thread, {.bounds = {block.addresses, block.count + 1},
                                    .mode = block.mode,
                                    .predicated = block.predicated,
                                    .returns_at_once = block.returns_at_once,
                                    .is_marked = block.is_marked})) {
    insert(probe, process().abi());
  }
  hand_to_blocks();
}

/// For an event that concerns the instruction at which a thread stands.
template <void (BlockInspector::*event)(Address)> void at_pc(void* thread) {
  (as_thread(thread).inspector.*event)(jitrig_qemu_pc(as_thread(thread).machine.cpu()));
}

constexpr jitrig_events events{
    .cpu_chosen = [](const char* name) { process().choose_cpu(name); },
    .vdso_loaded = [](std::uint8_t* page, std::size_t size) { process().load_vdso({page, size}); },
    .thread_started = [](jitrig_cpu* cpu) -> void* { return &process().start_thread(cpu); },
    .thread_ended = [](void* thread) { process().end_thread(as_thread(thread)); },
    .translating = [](void* thread,
                      const jitrig_block* block) { translate(as_thread(thread), *block); },
    .mapped =
        [](void* thread, std::uint64_t start, std::uint64_t size, bool executable, int file,
           std::uint64_t offset) {
          process().map(static_cast<GuestThread*>(thread), {start, start + size}, executable, file,
                        offset);
        },
    .unmapped = [](std::uint64_t start,
                   std::uint64_t size) { process().unmap({start, start + size}); },
    .made_executable = [](std::uint64_t start,
                          std::uint64_t size) { process().make_executable({start, start + size}); },
    .protection_changed = [] { process().change_protection(); },
    .opened = [](const char* path, int file) { process().open(path, file); },
    .wrote = [](void* thread, int file) { process().after_write(as_thread(thread), file); },
    .calling_kernel = [] { process().company().leave(); },
    .back_from_kernel = [] { process().company().join(); },
    .rewound = at_pc<&BlockInspector::rewind>,
    .signal_arriving = at_pc<&BlockInspector::before_signal>,
    .signal_delivered = at_pc<&BlockInspector::after_signal>,
    .forking = [](void* thread) { process().before_fork(as_thread(thread)); },
    .forked = [](void* thread) { process().after_fork(as_thread(thread)); },
    .secluding = [] { process().before_seclusion(); },
    .lacked = [](const char* what) { process().note_lack(what); },
    .executing = [](jitrig_exec* call) { process().before_exec(*call); },
    .exec_failed = [] { process().after_failed_exec(); },
    .exiting =
        [](void* thread, const jitrig_end* how) {
          process().end(static_cast<GuestThread*>(thread), *how);
        },
    .all_stopped = on_all_stopped,
    .broken =
        [](const char* how) {
          process().fail(std::string("jitrig's bridge does not fit its QEMU: ") + how);
        },
};

} // namespace
} // namespace jitrig

#pragma GCC visibility push(default)
extern "C" {

int qemu_plugin_version = 4;

int qemu_plugin_install(std::uint64_t id, const void* /*about_qemu*/, int count, char** arguments) {
  try {
    jitrig::GuestProcess::install(
        jitrig::read_launch({arguments, static_cast<std::size_t>(count)}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "jitrig: %s\n", error.what());
    return 1;
  }
  std::set_terminate([] { jitrig::process().fail_for_exception(); });
  jitrig_qemu_connect(id, &jitrig::events);
  return 0;
}
}
#pragma GCC visibility pop
