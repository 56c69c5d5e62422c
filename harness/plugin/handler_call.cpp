#include "harness/plugin/handler_call.hpp"

#include "harness/plugin/descriptors.hpp"
#include "harness/support/files.hpp"

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace jitrig {

struct HandlerCaller::Shared {
  sem_t is_done{};
  HandlerOutcome outcome{};
  jitrig_restorer restorer{};
  std::size_t translated_count = 0;
  std::array<jitrig_block_key, 4096> translated{};
};

/// The copy's side. QEMU leaves its frames by a long jump, so it lives on the heap.
class HandlerCaller::Copy {
public:
  static const jitrig_copy_events events;

  Copy(const HandlerCaller& caller, QemuMachine& machine, const HandlerCall& call)
      : target_(caller.target_), abi_(target_.abi), decoder_(caller.decoder_),
        shared_(*caller.shared_), outcome_(shared_.outcome), machine_(machine), call_(call) {}

  [[noreturn]] void start() {
    self = this;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    jitrig_qemu_rewind_copy(call_.host_pc);
    if (jitrig_qemu_in_delay_slot()) {
      finish(End::uninterruptible);
    }
    buffer_ = jitrig_qemu_map_in_copy(2 * buffer_size);
    interrupted_sp_ = sp();
    const jitrig_restorer restorer = choose_restorer();
    jitrig_qemu_raise_in_copy(call_.function, &restorer,
                              sp() + static_cast<Address>(abi_.stack_bias));
    finish(End::lost);
  }

private:
  using End = HandlerOutcome::End;

  static constexpr std::size_t buffer_size = 1U << 16U;
  /// What a call that sleeps counts as.
  static constexpr std::uint64_t blocks_per_sleep = 10'000;
  /// For how long an endless run is watched, to tell whether it waits for memory.
  static constexpr std::uint64_t watched_blocks = 4096;
  static inline Copy* self = nullptr;

  [[noreturn]] void finish(End end) {
    outcome_.end = end;
    sem_post(&shared_.is_done);
    _exit(0);
  }

  Address sp() { return machine_.value(abi_.slot_of(abi_.stack_pointer)); }
  static std::span<std::uint8_t> in_place(Address address, std::size_t size) {
    return {reinterpret_cast<std::uint8_t*>(jitrig_qemu_memory_base() + address), size};
  }

  /// A program with no C library gets the stub that one would bring.
  jitrig_restorer choose_restorer() const {
    const LinuxFacts& kernel = target_.kernel;
    if (shared_.restorer.field != 0 || !kernel.needs_restorer) {
      return shared_.restorer;
    }
    const Bytes& code = kernel.known_restorers.front();
    std::ranges::copy(code, in_place(buffer_ + buffer_size, code.size()).begin());
    return {.field = buffer_ + buffer_size, .argument = 0};
  }

  void set_argument(std::size_t index, Address value) {
    if (abi_.argument_registers.empty()) {
      store_unsigned(in_place(sp() + (index + 1) * abi_.address_size, abi_.address_size), value,
                     abi_.byte_order);
    } else {
      jitrig_qemu_write_register(machine_.cpu(), abi_.argument_registers.at(index), value);
    }
  }

  void enter_handler() {
    if (handler_sp_ != 0) {
      return; // One of the walker's own.
    }
    handler_sp_ = sp();
    if (handler_sp_ == interrupted_sp_) {
      finish(End::uninterruptible);
    }
    const Address link = abi_.link_register
                             ? machine_.value(abi_.slot_of(*abi_.link_register))
                             : load_unsigned(in_place(sp(), abi_.address_size), abi_.byte_order);
    outcome_.stub = abi_.without_mode(abi_.wrap(link + abi_.return_address_offset));
    if (call_.kind == HandlerCall::Kind::walker) {
      set_argument(0, buffer_);
      set_argument(1, max_walk_length);
    } else {
      // Wherever the C library keeps its flags, they then ask for a handler that takes a context.
      constexpr std::size_t action_size = 256;
      for (Address at = buffer_; at < buffer_ + action_size; at += 4) {
        store_unsigned(in_place(at, 4), target_.kernel.sa_siginfo, abi_.byte_order);
      }
      set_argument(1, buffer_);
      set_argument(2, 0);
    }
    if (call_.debugger_socket != nullptr) {
      leave_descriptors();
      jitrig_qemu_await_debugger(call_.debugger_socket);
    }
  }

  [[noreturn]] void take_result() {
    const auto count =
        static_cast<std::int32_t>(machine_.value(abi_.slot_of(abi_.result_register)));
    outcome_.count = static_cast<std::size_t>(std::clamp<std::int32_t>(count, 0, max_walk_length));
    for (std::size_t index = 0; index < outcome_.count; ++index) {
      outcome_.addresses[index] = abi_.without_mode(
          load_unsigned(in_place(buffer_ + index * abi_.address_size, abi_.address_size),
                        abi_.byte_order) &
          ~abi_.ignored_return_bits);
    }
    finish(End::returned);
  }

  void run_block(Address start) {
    if (start == outcome_.stub && sp() >= handler_sp_) {
      take_result();
    }
    if (outcome_.signal == 0) {
      outcome_.last_block = start;
    }
    ++outcome_.blocks;
    if (outcome_.blocks > call_.max_blocks && call_.debugger_socket == nullptr) [[unlikely]] {
      watch_endless_run(start);
    }
  }

  bool touches_memory(Address start) {
    const Address mode = jitrig_qemu_pc(machine_.cpu()) & abi_.mode_mask;
    const Bytes code = read_readable(machine_, range_from(start, 256));
    for (std::size_t offset = 0; offset < code.size();) {
      const auto instruction =
          decoder_.decode(ByteView(code).subspan(offset), (start + offset) | mode);
      if (!instruction || std::ranges::any_of(instruction->effects, [](const Effect& effect) {
            return effect.kind == Effect::Kind::load || effect.kind == Effect::Kind::store ||
                   effect.kind == Effect::Kind::opaque;
          })) {
        return true;
      }
      offset = instruction->flow == Flow::next ? offset + instruction->size : code.size();
    }
    return false;
  }

  /// A loop that comes round with the same registers, having read memory, waits for that memory.
  void watch_endless_run(Address start) {
    RegisterSet now = machine_.registers(all_slots);
    now.set(return_address_column, start);
    if (loop_start_ && loop_start_->values == now.values) {
      finish(has_touched_memory_ ? End::spins : End::endless);
    }
    if (!loop_start_) {
      loop_start_ = now;
    }
    has_touched_memory_ |= touches_memory(start);
    if (outcome_.blocks > call_.max_blocks + watched_blocks + blocks_per_sleep) {
      finish(End::endless);
    }
  }

  void leave_descriptors() {
    if (!std::exchange(has_own_descriptors_, true)) {
      replace_inherited_descriptors();
    }
  }

  bool answer_futex(std::span<const long> arguments, long& result) {
    const long operation = arguments[1] & FUTEX_CMD_MASK;
    const bool would_wait =
        operation == FUTEX_LOCK_PI ||
        ((operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
         *reinterpret_cast<const int*>(arguments[0]) == static_cast<int>(arguments[2]));
    if (would_wait && arguments[3] == 0) {
      outcome_.address = static_cast<Address>(arguments[0]) - jitrig_qemu_memory_base();
      finish(End::waits);
    }
    if (would_wait) {
      outcome_.blocks += blocks_per_sleep;
      errno = ETIMEDOUT;
      result = -1;
    }
    return would_wait;
  }

  /// The copy has no other thread to wait for, and may send no signal to the real process.
  bool answer(long number, std::span<const long> arguments, long& result) {
    switch (number) {
    case SYS_futex:
      return answer_futex(arguments, result);
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      outcome_.blocks += blocks_per_sleep;
      result = 0;
      return true;
    case SYS_kill:
    case SYS_tkill:
    case SYS_tgkill: {
      const auto signal = static_cast<int>(arguments[number == SYS_tgkill ? 2 : 1]);
      if (signal != 0) {
        // QEMU has the program's SIGABRT travel as a real-time signal.
        end(signal >= SIGRTMIN ? SIGABRT : signal);
      }
      return false;
    }
    case SYS_execve:
    case SYS_execveat:
      end(0);
    default:
      return false;
    }
  }

  /// A fault that a handler of the program's then made fatal is still the cause.
  [[noreturn]] void end(int signal) {
    outcome_.signal = outcome_.signal != 0 ? outcome_.signal : signal;
    finish(outcome_.signal != 0 ? End::killed : End::exited);
  }

  const Target& target_;
  const Abi& abi_;
  Decoder& decoder_;
  Shared& shared_;
  HandlerOutcome& outcome_;
  QemuMachine& machine_;
  HandlerCall call_;
  Address buffer_ = 0;
  Address interrupted_sp_ = 0;
  Address handler_sp_ = 0;
  bool has_own_descriptors_ = false;
  std::optional<RegisterSet> loop_start_;
  bool has_touched_memory_ = false;
};

const jitrig_copy_events HandlerCaller::Copy::events{
    .handler_entered = [] { self->enter_handler(); },
    .block = [](std::uint64_t start) { self->run_block(start); },
    .translated =
        [](const jitrig_block_key* key) {
          if (Shared& shared = self->shared_; shared.translated_count < shared.translated.size()) {
            shared.translated[shared.translated_count] = *key;
            ++shared.translated_count;
          }
        },
    .restorer_given =
        [](const jitrig_restorer* restorer) {
          if (self->call_.kind == HandlerCall::Kind::sigaction) {
            self->shared_.restorer = *restorer;
            self->finish(End::returned);
          }
        },
    .calling_system = [] { self->leave_descriptors(); },
    .answers = [](long number, const long* arguments,
                  long* result) { return self->answer(number, {arguments, 4}, *result); },
    .faulted =
        [](int signal, std::uint64_t address) {
          self->outcome_.signal = signal;
          self->outcome_.address = address;
        },
    .ended = [](int signal) { self->end(signal); }};

HandlerCaller::HandlerCaller(const Target& target, Decoder& decoder)
    : target_(target), decoder_(decoder) {
  void* memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw_system_error("cannot map memory for the walker's results");
  }
  shared_ = new (memory) Shared;
}

HandlerCaller::~HandlerCaller() { munmap(shared_, sizeof(Shared)); }

/// Returns false if the copy died, or ran no block for a long time. It may have inherited one of
/// QEMU's own locks from another thread.
bool HandlerCaller::await_outcome(pid_t copy, bool has_patience) {
  constexpr int max_idle_seconds = 10;
  std::uint64_t blocks = 0;
  for (int idle = 0; has_patience || idle < max_idle_seconds;) {
    timespec limit{};
    clock_gettime(CLOCK_MONOTONIC, &limit);
    ++limit.tv_sec;
    int result = 0;
    do {
      result = sem_clockwait(&shared_->is_done, CLOCK_MONOTONIC, &limit);
    } while (result != 0 && errno == EINTR);
    if (result == 0) {
      copies_.push_back(copy);
      return true;
    }
    if (waitpid(copy, nullptr, WNOHANG | static_cast<int>(__WCLONE)) != 0) {
      return sem_trywait(&shared_->is_done) == 0;
    }
    const std::uint64_t before = std::exchange(blocks, shared_->outcome.blocks);
    idle = blocks == before ? idle + 1 : 0;
  }
  kill(copy, SIGKILL);
  waitpid(copy, nullptr, static_cast<int>(__WCLONE));
  return false;
}

HandlerOutcome HandlerCaller::call(GuestThread& thread, const HandlerCall& call) {
  std::vector<pid_t> ending;
  for (const pid_t copy : copies_) {
    if (waitpid(copy, nullptr, WNOHANG | static_cast<int>(__WCLONE)) == 0) {
      ending.push_back(copy);
    }
  }
  copies_ = std::move(ending);
  sem_init(&shared_->is_done, 1, 0);
  shared_->outcome = {};
  shared_->translated_count = 0;
  const pid_t copy = jitrig_qemu_fork_copy(&Copy::events);
  if (copy == 0) {
    (new Copy(*this, thread.machine, call))->start();
  }
  if (copy < 0 || !await_outcome(copy, call.debugger_socket != nullptr)) {
    return {};
  }
  for (const jitrig_block_key& key :
       std::span(shared_->translated).first(shared_->translated_count)) {
    jitrig_qemu_translate_for_copies(&key);
  }
  return shared_->outcome;
}

void HandlerCaller::await_copies() {
  for (const pid_t copy : std::exchange(copies_, {})) {
    while (waitpid(copy, nullptr, static_cast<int>(__WCLONE)) < 0 && errno == EINTR) {
    }
  }
}

} // namespace jitrig
