#include "harness/plugin/process_copy.hpp"

#include "harness/plugin/descriptors.hpp"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace jitrig {
namespace {

/// QEMU leaves its frames by a long jump, so it lives on the heap.
class ProcessCopy {
public:
  static const jitrig_copy_events events;

  explicit ProcessCopy(CopyTask task)
      : kernel_(task.target.kernel), abi_(task.target.abi), decoder_(task.decoder),
        report_(task.report), machine_(task.machine), call_(std::move(task.call)) {}

  [[noreturn]] void start() {
    self = this;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    buffer_ = jitrig_qemu_map_in_copy(2 * buffer_size);
    interrupt(call_.host_pc);
  }

private:
  using End = HandlerOutcome::End;
  enum class Phase : std::uint8_t { interrupting, in_handler, returning, resumed, ahead };

  static constexpr std::size_t buffer_size = 1U << 16U;
  /// What a call that sleeps counts as.
  static constexpr std::uint64_t blocks_per_sleep = 10'000;
  /// For how long an endless run is watched, to tell whether it waits for memory.
  static constexpr std::uint64_t watched_blocks = 4096;
  /// Running ahead for longer with nothing to do would cost more than a new copy.
  static constexpr std::uint64_t max_idle_instructions = 20'000;
  static inline ProcessCopy* self = nullptr;

  HandlerOutcome& outcome() { return report_.outcomes[report_.outcome_count]; }
  Address sp() { return machine_.value(abi_.slot_of(abi_.stack_pointer)); }
  static std::span<std::uint8_t> in_place(Address address, std::size_t size) {
    return {reinterpret_cast<std::uint8_t*>(jitrig_qemu_memory_base() + address), size};
  }

  [[noreturn]] void quit() {
    sem_post(&report_.is_done);
    _exit(0);
  }

  /// What the program does while it runs ahead is no outcome of a call.
  [[noreturn]] void finish(End end) {
    if (phase_ <= Phase::in_handler) {
      outcome().end = end;
      ++report_.outcome_count;
    }
    quit();
  }

  /// A program with no C library gets the stub that one would bring.
  jitrig_restorer choose_restorer() const {
    if (report_.restorer.field != 0 || report_.restorer.argument != 0 ||
        (!kernel_.needs_restorer && !kernel_.restorer_is_argument)) {
      return report_.restorer;
    }
    const Bytes& code = kernel_.known_restorers.front();
    if (report_.outcome_count == 0) {
      std::ranges::copy(code, in_place(buffer_ + buffer_size, code.size()).begin());
    }
    const Address stub = buffer_ + buffer_size;
    return kernel_.restorer_is_argument ? jitrig_restorer{0, stub - abi_.return_address_offset}
                                        : jitrig_restorer{stub, 0};
  }

  [[noreturn]] void interrupt(std::uintptr_t host_pc) {
    phase_ = Phase::interrupting;
    jitrig_qemu_rewind_copy(host_pc);
    if (jitrig_qemu_in_delay_slot()) {
      finish(End::uninterruptible);
    }
    interrupted_sp_ = sp();
    const jitrig_restorer restorer = choose_restorer();
    jitrig_qemu_raise_in_copy(call_.function, &restorer,
                              sp() + static_cast<Address>(abi_.stack_bias));
    finish(End::lost);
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
    if (phase_ != Phase::interrupting) {
      return; // One of the walker's own.
    }
    phase_ = Phase::in_handler;
    handler_sp_ = sp();
    if (handler_sp_ == interrupted_sp_) {
      finish(End::uninterruptible);
    }
    const Address link = abi_.link_register
                             ? machine_.value(abi_.slot_of(*abi_.link_register))
                             : load_unsigned(in_place(sp(), abi_.address_size), abi_.byte_order);
    outcome().stub = abi_.without_mode(abi_.wrap(link + abi_.return_address_offset));
    if (call_.kind == HandlerCall::Kind::walker) {
      set_argument(0, buffer_);
      set_argument(1, max_walk_length);
    } else {
      // Wherever the C library keeps its flags, they then ask for a handler that takes a context.
      constexpr std::size_t action_size = 256;
      for (Address at = buffer_; at < buffer_ + action_size; at += 4) {
        store_unsigned(in_place(at, 4), kernel_.sa_siginfo, abi_.byte_order);
      }
      set_argument(1, buffer_);
      set_argument(2, 0);
    }
    if (call_.debugger_socket != nullptr) {
      leave_descriptors();
      jitrig_qemu_await_debugger(call_.debugger_socket);
    }
  }

  void take_result() {
    HandlerOutcome& done = outcome();
    const auto count =
        static_cast<std::int32_t>(machine_.value(abi_.slot_of(abi_.result_register)));
    done.count = static_cast<std::size_t>(std::clamp<std::int32_t>(count, 0, max_walk_length));
    for (std::size_t index = 0; index < done.count; ++index) {
      const auto word = in_place(buffer_ + index * abi_.address_size, abi_.address_size);
      done.addresses[index] =
          abi_.without_mode(load_unsigned(word, abi_.byte_order) & ~abi_.ignored_return_bits);
    }
    done.end = End::returned;
    phase_ = Phase::returning;
    ++report_.outcome_count;
    if (report_.outcome_count > std::min(call_.calls_ahead, max_calls_per_copy - 1)) {
      quit();
    }
  }

  void run_block(Address start) {
    ++report_.progress;
    if (phase_ != Phase::in_handler) {
      return;
    }
    HandlerOutcome& running = outcome();
    if (start == running.stub && sp() >= handler_sp_) {
      take_result();
      return;
    }
    if (running.signal == 0) {
      running.last_block = start;
    }
    ++running.blocks;
    if (running.blocks > call_.max_blocks && call_.debugger_socket == nullptr) [[unlikely]] {
      watch_endless_run(start);
    }
  }

  void run_instruction(Address address, std::uintptr_t host_pc) {
    const bool was_just_interrupted = std::exchange(phase_, Phase::ahead) == Phase::resumed;
    idle_instructions_ = was_just_interrupted ? 0 : idle_instructions_ + 1;
    if (idle_instructions_ > max_idle_instructions) {
      quit();
    }
    if (!was_just_interrupted && call_.wants_call_at(address)) {
      outcome() = {.pc = address, .state = hash_registers(machine_)};
      interrupt(host_pc);
    }
  }

  void call_system() {
    if (phase_ == Phase::returning) {
      phase_ = Phase::resumed;
      jitrig_qemu_resume_program_in_copy();
    } else if (phase_ == Phase::in_handler) {
      leave_descriptors();
    } else {
      quit();
    }
  }

  void note_fault(int signal, Address address) {
    if (phase_ > Phase::in_handler) {
      quit();
    }
    outcome().signal = signal;
    outcome().address = address;
  }

  /// A block that starts where a signal left off is of no use to another copy.
  void note_translation(const jitrig_block_key& key) {
    if (phase_ != Phase::resumed && report_.translated_count < report_.translated.size()) {
      report_.translated[report_.translated_count] = key;
      ++report_.translated_count;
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

  /// Whether a register leads to a link that holds that register's own value.
  bool is_at_own_link(const RegisterSet& registers) {
    bool is_found = false;
    for_each_slot(registers.known, [&](Slot slot) {
      const Address link = registers.values[slot];
      is_found |= machine_.read_unsigned(link, abi_.address_size, abi_.byte_order) == link;
    });
    return is_found;
  }

  /// A loop that comes round in the same state each time, having read memory, waits for that
  /// memory; unless it follows a link that leads to itself.
  void watch_endless_run(Address start) {
    constexpr Address locals_size = 256;
    const RegisterSet registers = machine_.registers(all_slots);
    const Address sp =
        registers.values[abi_.slot_of(abi_.stack_pointer)] + static_cast<Address>(abi_.stack_bias);
    LoopState now{start, registers,
                  read_readable(machine_, {sp - abi_.red_zone, sp + locals_size})};
    if (!loop_start_) {
      loop_start_ = std::move(now);
    } else if (loop_start_->block == start && loop_start_->registers.values == registers.values &&
               loop_start_->locals == now.locals) {
      finish(has_touched_memory_ && !is_at_own_link(registers) ? End::spins : End::endless);
    }
    has_touched_memory_ |= touches_memory(start);
    if (outcome().blocks > call_.max_blocks + watched_blocks + blocks_per_sleep) {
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
      outcome().address = static_cast<Address>(arguments[0]) - jitrig_qemu_memory_base();
      finish(End::waits);
    }
    if (would_wait) {
      outcome().blocks += blocks_per_sleep;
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
      outcome().blocks += blocks_per_sleep;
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
    outcome().signal = outcome().signal != 0 ? outcome().signal : signal;
    finish(outcome().signal != 0 ? End::killed : End::exited);
  }

  const LinuxFacts& kernel_;
  const Abi& abi_;
  Decoder& decoder_;
  CopyReport& report_;
  QemuMachine& machine_;
  HandlerCall call_;
  Phase phase_ = Phase::interrupting;
  Address buffer_ = 0;
  Address interrupted_sp_ = 0;
  Address handler_sp_ = 0;
  std::uint64_t idle_instructions_ = 0;
  bool has_own_descriptors_ = false;
  struct LoopState {
    Address block = 0;
    RegisterSet registers{};
    Bytes locals{};
  };
  std::optional<LoopState> loop_start_;
  bool has_touched_memory_ = false;
};

const jitrig_copy_events ProcessCopy::events{
    .handler_entered = [] { self->enter_handler(); },
    .block = [](std::uint64_t start) { self->run_block(start); },
    .instruction = [](std::uint64_t address,
                      std::uintptr_t host_pc) { self->run_instruction(address, host_pc); },
    .translated = [](const jitrig_block_key* key) { self->note_translation(*key); },
    .restorer_given =
        [](const jitrig_restorer* restorer) {
          if (self->call_.kind == HandlerCall::Kind::sigaction) {
            self->report_.restorer = *restorer;
            self->finish(End::returned);
          }
        },
    .calling_system = [] { self->call_system(); },
    .answers = [](long number, const long* arguments,
                  long* result) { return self->answer(number, {arguments, 4}, *result); },
    .faulted = [](int signal, std::uint64_t address) { self->note_fault(signal, address); },
    .ended = [](int signal) { self->end(signal); }};

} // namespace

pid_t fork_copy(CopyTask task) {
  const pid_t copy = jitrig_qemu_fork_copy(&ProcessCopy::events);
  if (copy == 0) {
    (new ProcessCopy(std::move(task)))->start();
  }
  return copy;
}

} // namespace jitrig
