// Where QEMU calls the plugin. No exception may pass through QEMU's frames.

#include "harness/plugin/guest_process.hpp"

#include <cstdio>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace jitrig {
namespace {

template <typename Work> [[gnu::always_inline]] inline auto guarded(Work work) noexcept {
  try {
    return work();
  } catch (...) {
    GuestProcess::instance().fail_for_exception();
  }
}

GuestThread& as_thread(void* thread) { return *static_cast<GuestThread*>(thread); }
GuestProcess& process() { return GuestProcess::instance(); }

void on_arrive(void* thread, void* site) {
  guarded([&] { as_thread(thread).inspector.arrive(*static_cast<Site*>(site)); });
}

// Out of line, so that the common case below needs no frame of its own.
[[gnu::noinline]] void arrive_and_run(BlockInspector& inspector, Segment& segment) {
  guarded([&] { inspector.arrive(*segment.first); });
  inspector.run(segment, true);
}

void on_arrive_and_run(void* thread, void* data) {
  BlockInspector& inspector = as_thread(thread).inspector;
  Segment& segment = *static_cast<Segment*>(data);
  if (inspector.is_marked()) {
    arrive_and_run(inspector, segment);
  } else {
    inspector.run(segment, true);
  }
}

void on_run(void* thread, void* segment) {
  as_thread(thread).inspector.run(*static_cast<Segment*>(segment), false);
}

void on_hook(void* thread, void* site) {
  guarded([&] { process().call_hook(as_thread(thread), *static_cast<Site*>(site)); });
}

void on_stack_load(void* thread, void* site) {
  guarded([&] { as_thread(thread).inspector.load_stack_pointer(*static_cast<Site*>(site)); });
}

void on_vectors(void* thread, void* site) {
  guarded([&] { as_thread(thread).inspector.look_at_vectors(*static_cast<Site*>(site)); });
}

void on_opening(void* thread, void* site) {
  guarded([&] { process().record_opening(as_thread(thread), *static_cast<Site*>(site)); });
}

/// QEMU must call it directly, since the return address says which instruction this is.
void on_sample(void* thread, void* site) {
  const auto host_pc = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  guarded([&] { process().sample(as_thread(thread), *static_cast<Site*>(site), host_pc); });
}

void on_counted_block(void* thread, void* count) {
  guarded([&] {
    process().count_instructions(as_thread(thread), reinterpret_cast<std::uintptr_t>(count));
  });
}

// ThreadSanitizer cannot see how QEMU hands a block to other threads, or how it stops them all.
#ifdef __SANITIZE_THREAD__
char to_blocks, from_blocks;
void hand_to_blocks() { __tsan_release(&to_blocks); }
void take_from_blocks() { __tsan_acquire(&from_blocks); }
template <auto callback>
constexpr auto in_block = [](void* thread, void* data) {
  __tsan_acquire(&to_blocks);
  callback(thread, data);
  __tsan_release(&from_blocks);
};
#else
void hand_to_blocks() {}
void take_from_blocks() {}
template <auto callback> constexpr auto in_block = callback;
#endif

void on_all_stopped() {
  take_from_blocks();
  guarded([] { process().free_ended_instances(); });
  hand_to_blocks();
}

void translate(GuestThread& thread, const jitrig_block& block) {
  if (process().limits_instructions()) {
    jitrig_qemu_call(0, on_counted_block, reinterpret_cast<void*>(block.count));
  }
  for (const auto [index, kind, data] :
       process().translate(thread, {{block.addresses, block.count + 1},
                                    block.mode,
                                    block.predicated,
                                    block.returns_at_once})) {
    switch (kind) {
    case Probe::Kind::arrive:
      jitrig_qemu_call_if_marked(index, in_block<on_arrive>, data);
      break;
    case Probe::Kind::arrive_and_run:
      jitrig_qemu_call(index, in_block<on_arrive_and_run>, data);
      break;
    case Probe::Kind::run:
      jitrig_qemu_call(index, in_block<on_run>, data);
      break;
    case Probe::Kind::hook:
      jitrig_qemu_call(index, in_block<on_hook>, data);
      break;
    case Probe::Kind::vectors:
      jitrig_qemu_call(index, in_block<on_vectors>, data);
      break;
    case Probe::Kind::opening:
      jitrig_qemu_call(index, in_block<on_opening>, data);
      break;
    case Probe::Kind::sample:
      jitrig_qemu_call(index, on_sample, data);
      break;
    case Probe::Kind::load_stack_pointer:
      jitrig_qemu_call(index, in_block<on_stack_load>, data);
      break;
    case Probe::Kind::mark:
      jitrig_qemu_set_mark(index, reinterpret_cast<std::uintptr_t>(data));
      break;
    }
  }
  hand_to_blocks();
}

/// For an event that concerns the instruction at which a thread stands.
template <void (BlockInspector::*event)(Address)> void at_pc(void* thread) {
  guarded([&] {
    (as_thread(thread).inspector.*event)(jitrig_qemu_pc(as_thread(thread).machine.cpu()));
  });
}

constexpr jitrig_events events{
    .cpu_chosen = [](const char* name) { guarded([&] { process().choose_cpu(name); }); },
    .vdso_loaded = [](std::uint8_t* page,
                      std::size_t size) { guarded([&] { process().load_vdso({page, size}); }); },
    .thread_started = [](jitrig_cpu* cpu) -> void* {
      return guarded([&] { return &process().start_thread(cpu); });
    },
    .thread_ended = [](void* thread) { guarded([&] { process().end_thread(as_thread(thread)); }); },
    .translating =
        [](void* thread, const jitrig_block* block) {
          guarded([&] { translate(as_thread(thread), *block); });
        },
    .mapped =
        [](void* thread, std::uint64_t start, std::uint64_t size, bool executable, int file,
           std::uint64_t offset) {
          guarded([&] {
            process().map(static_cast<GuestThread*>(thread), {start, start + size}, executable,
                          file, offset);
          });
        },
    .unmapped =
        [](std::uint64_t start, std::uint64_t size) {
          guarded([&] { process().unmap({start, start + size}); });
        },
    .made_executable =
        [](std::uint64_t start, std::uint64_t size) {
          guarded([&] { process().make_executable({start, start + size}); });
        },
    .protection_changed = [] { process().change_protection(); },
    .opened = [](const char* path, int file) { guarded([&] { process().open(path, file); }); },
    .wrote = [](void* thread,
                int file) { guarded([&] { process().after_write(as_thread(thread), file); }); },
    .rewound = at_pc<&BlockInspector::rewind>,
    .signal_arriving = at_pc<&BlockInspector::before_signal>,
    .signal_delivered = at_pc<&BlockInspector::after_signal>,
    .forking = [](void* thread) { guarded([&] { process().before_fork(as_thread(thread)); }); },
    .forked = [](void* thread) { guarded([&] { process().after_fork(as_thread(thread)); }); },
    .secluding = [] { guarded([] { process().before_seclusion(); }); },
    .lacked = [](const char* what) { guarded([&] { process().note_lack(what); }); },
    .executing = [](jitrig_exec* call) { guarded([&] { process().before_exec(*call); }); },
    .exec_failed = [] { guarded([] { process().after_failed_exec(); }); },
    .exiting =
        [](void* thread, const jitrig_end* how) {
          guarded([&] { process().end(static_cast<GuestThread*>(thread), *how); });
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
  jitrig_qemu_connect(id, &jitrig::events);
  return 0;
}
}
#pragma GCC visibility pop
