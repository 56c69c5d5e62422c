#include "harness/plugin/walker.hpp"

#include "harness/oracle/samples/comparison.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <csignal>
#include <cstring>
#include <thread>

namespace jitrig {
namespace {

using WalkEnd = HandlerOutcome::End;

/// The first walk is endless after this many blocks. Later ones are after many times the longest
/// that ended.
constexpr std::uint64_t first_block_limit = 200'000'000;
constexpr std::uint64_t least_block_limit = 4'000'000;
constexpr std::uint64_t block_limit_factor = 50;

bool may_wait_for_another_thread(WalkEnd end) { return end >= WalkEnd::waits; }

/// A later record may give generated code another name than it has in this process.
std::string place_of_walk(const Site& site, const Sample& sample) {
  return fmt::format("{}+{:#x}", site.is_unpublished ? "generated" : site.instance->name,
                     sample.frames[0].spot.offset);
}

} // namespace

Walker::Walker(const Target& target, Oracle& oracle, Correspondent& correspondent)
    : target_(target), oracle_(oracle), correspondent_(correspondent),
      settings_(correspondent.settings().real_readers) {
  after_fork();
}

void Walker::after_fork() {
  caller_.emplace(target_, *oracle_.decoder);
  knows_restorer_ = false;
  foreseen_.clear();
}

std::vector<Address> Walker::on_file_loaded(const CodeUnit& file) {
  const auto find = [&](std::string_view name) -> std::optional<ObjectSymbol> {
    const std::optional<ObjectSymbol> symbol = file.object.find_symbol(name);
    return symbol && file.object.has_code_at(oracle_.abi.without_mode(symbol->address))
               ? symbol
               : std::nullopt;
  };
  if (const auto symbol = walker_.file == nullptr ? find(settings_.walker) : std::nullopt) {
    walker_ = {&file, symbol->address};
    awaits_loader_ = has_any_run_ && stage_ == Stage::running;
    correspondent_.say(message::WalkerFound{file.name});
  }
  if (const auto symbol = sigaction_.file == nullptr ? find("sigaction") : std::nullopt) {
    sigaction_ = {&file, symbol->address};
  }
  std::vector<Address> addresses;
  const auto listen = [&](const ObjectSymbol& symbol, Stage stage) {
    addresses.push_back(hook_address(file.object, symbol));
    hooks_[addresses.back()] = stage;
  };
  // A static program is not ready before `main`. A stripped one has its libraries ready earlier.
  for (const std::string_view name : {"main", "__libc_start_main"}) {
    if (const auto symbol = has_start_hook_ ? std::nullopt : find(name)) {
      listen(*symbol, Stage::running);
      has_start_hook_ = true;
      stage_ = Stage::starting;
      awaits_loader_ = false;
    }
  }
  if (const auto symbol = find("exit")) {
    listen(*symbol, Stage::exiting);
  }
  update_readiness();
  return addresses;
}

void Walker::on_file_unloaded(const CodeUnit& file) {
  walker_ = walker_.file == &file ? Function{} : walker_;
  sigaction_ = sigaction_.file == &file ? Function{} : sigaction_;
  update_readiness();
}

void Walker::on_hook(Address hook, Machine& /*machine*/) {
  stage_ = std::max(stage_, hooks_.at(hook));
  update_readiness();
}

void Walker::note_run(Address address) {
  has_any_run_ = true;
  if (awaits_loader_ && oracle_.files.file_at(address) == walker_.file) {
    awaits_loader_ = false;
    update_readiness();
  }
}

void Walker::update_readiness() {
  is_ready_ = walker_.file != nullptr && stage_ == Stage::running && !awaits_loader_;
}

Address Walker::pointer_to(const Function& function, Memory& memory) const {
  const Abi& abi = oracle_.abi;
  const ObjectSection* descriptors =
      abi.has_function_descriptors ? function.file->object.find_section(".opd") : nullptr;
  const AddressRange range = descriptors != nullptr ? descriptors->range : AddressRange{};
  for (Address at = range.begin; at < range.end; at += abi.address_size) {
    if (memory.read_unsigned(at, abi.address_size, abi.byte_order) == function.code) {
      return at;
    }
  }
  return function.code;
}

/// In a copy that runs ahead.
bool Walker::wants_walk_at(Address address, Memory& memory) {
  const Abi& abi = oracle_.abi;
  const Instance* instance = walked_.contains(address) ? nullptr : oracle_.instances.at(address);
  if (instance == nullptr || !instance->is_chosen) {
    return false;
  }
  walked_.insert(address);
  return !abi.has_delay_slots ||
         oracle_.sites.decode(address - abi.instruction_alignment, memory).delay_slot ==
             DelaySlot::none;
}

/// Nothing unless a copy has walked here with these very registers.
std::optional<HandlerOutcome> Walker::take_foreseen(Address address, Machine& machine) {
  const auto node = foreseen_.extract(address);
  if (!node) {
    return std::nullopt;
  }
  // Where copies stray from the program's path, as among threads, they are let run less far.
  const bool fits = node.mapped().state == hash_registers(machine);
  calls_ahead_ = fits ? std::min(calls_ahead_ + 1, max_calls_per_copy) : calls_ahead_ / 2 + 1;
  return fits ? std::optional(node.mapped()) : std::nullopt;
}

HandlerOutcome Walker::walk(GuestThread& thread, HandlerCall call) {
  constexpr std::size_t max_foreseen = 16 * max_calls_per_copy;
  const std::span<const HandlerOutcome> outcomes = caller_->call(thread, call);
  if (foreseen_.size() > max_foreseen) {
    foreseen_.clear();
    calls_ahead_ = 1;
  }
  for (const HandlerOutcome& ahead : outcomes.subspan(1)) {
    walked_.insert(ahead.pc);
    foreseen_[ahead.pc] = ahead;
  }
  HandlerOutcome outcome = outcomes.front();
  call.calls_ahead = 0;
  // A copy has only this thread, so a lock that another holds is never released in it.
  for (const int milliseconds : {1, 10, 100, 400}) {
    if (thread.machine.has_other_threads() && may_wait_for_another_thread(outcome.end)) {
      oracle_.options.lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
      oracle_.options.lock.lock();
      outcome = caller_->call(thread, call).front();
    }
  }
  return outcome;
}

std::string Walker::name_of(Address code) const {
  CodeUnit* unit = oracle_.code.unit_at(code);
  const std::optional<CodeFunction> function =
      unit != nullptr ? unit->function_at(code) : std::nullopt;
  return function ? demangled(function->name) : fmt::format("{:#x}", code);
}

Reading Walker::explain(const Sample& sample, const HandlerOutcome& outcome) const {
  using enum Reading::Outcome;
  const auto failure = [&](Reading::Outcome kind, std::string_view what) {
    // Any frame may be the one that it was crossing.
    return reading_of(sample, kind, sample.required - 1,
                      fmt::format("{}, in {}", what, name_of(outcome.last_block)));
  };
  switch (outcome.end) {
  case WalkEnd::returned:
    return compare_walk(sample, std::span(outcome.addresses).first(outcome.count), outcome.stub);
  case WalkEnd::killed:
    return failure(
        crash,
        fmt::format("gets SIG{}{}", sigabbrev_np(outcome.signal),
                    outcome.signal == SIGABRT ? "" : fmt::format(" for {:#x}", outcome.address)));
  case WalkEnd::exited:
    return failure(crash, "ends the process");
  case WalkEnd::waits:
    return failure(deadlock, fmt::format("waits for the lock at {:#x}", outcome.address));
  case WalkEnd::spins:
    return failure(deadlock, "spins until memory changes");
  case WalkEnd::endless:
    return failure(hang, fmt::format("is still running after {} blocks", outcome.blocks));
  case WalkEnd::uninterruptible:
    return reading_of(sample, unasked, 0, "no signal can be delivered there, as in a delay slot");
  case WalkEnd::lost:
    break;
  }
  return reading_of(sample, unasked, 0, "the copy of the process could not be made, or stalled");
}

void Walker::offer_to_debugger(GuestThread& thread, HandlerCall call, const Reading& reading) {
  has_met_debugger_ = true;
  call.calls_ahead = 0;
  correspondent_.say(message::WalkAwaitsDebugger{jitrig_qemu_real_program(), jitrig_qemu_sysroot(),
                                                 reading.replay});
  correspondent_.flush();
  call.debugger_socket = settings_.debugger_socket.c_str();
  caller_->call(thread, call);
}

Reading Walker::read(GuestThread& thread, const Site& site, const Sample& sample,
                     std::uintptr_t host_pc) {
  HandlerCall call{.host_pc = host_pc,
                   .max_blocks = longest_walk_ == 0 ? first_block_limit
                                                    : std::max(least_block_limit,
                                                               block_limit_factor * longest_walk_)};
  if (!knows_restorer_ && sigaction_.file != nullptr) {
    HandlerCall trial = call;
    trial.kind = HandlerCall::Kind::sigaction;
    trial.function = pointer_to(sigaction_, thread.machine);
    knows_restorer_ = caller_->call(thread, trial).front().end == WalkEnd::returned;
  }
  call.function = pointer_to(walker_, thread.machine);
  const Address address = sample.frames.front().pc;
  walked_.insert(address);
  // An earlier walk in the same copy may have done harm, so only a fresh one can find a fault.
  std::optional<HandlerOutcome> foreseen = take_foreseen(address, thread.machine);
  call.calls_ahead = foreseen ? 0 : calls_ahead_;
  call.wants_call_at = [this, &machine = thread.machine](Address ahead) {
    return wants_walk_at(ahead, machine);
  };
  const bool is_settled =
      foreseen && explain(sample, *foreseen).outcome == Reading::Outcome::agrees;
  const HandlerOutcome outcome = is_settled ? *foreseen : walk(thread, call);
  if (outcome.end == WalkEnd::returned) {
    longest_walk_ = std::max(longest_walk_, outcome.blocks);
  } else if (outcome.end == WalkEnd::spins || outcome.end == WalkEnd::endless) {
    longest_walk_ = std::max<std::uint64_t>(longest_walk_, 1); // Once is enough to wait that long.
  }
  Reading reading = explain(sample, outcome);
  reading.reader = settings_.walker;
  if (reading.outcome != Reading::Outcome::agrees && reading.outcome != Reading::Outcome::unasked) {
    reading.replay = place_of_walk(site, sample);
    if (!has_met_debugger_ && !settings_.debugged_walk.empty() &&
        (settings_.debugged_walk == reading.replay ||
         matches_glob(settings_.debugged_walk, reading.replay))) {
      offer_to_debugger(thread, call, reading);
    }
  }
  return reading;
}

} // namespace jitrig
