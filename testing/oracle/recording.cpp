#include "testing/oracle/recording.hpp"

#include "harness/report/verdict.hpp"
#include "harness/stepping/guest_watcher.hpp"
#include "harness/support/files.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace jitrig::testing {
namespace {

/// Saved registers lie this close to where the stack pointer has been.
constexpr Address recorded_margin = 768;

class StartedGuest {
public:
  StartedGuest(const guest::Guest& guest, EngineKind kind, bool has_vectors = false) {

    write_file(folder_.path() / "guest", guest.elf, FileMode::executable);
    engine_ = start_engine(kind, *guest.target,
                           {.program = folder_.path() / "guest",
                            .qemu_arguments = has_vectors ? std::vector<std::string>{}
                                                          : guest.target->engines().qemu_arguments,
                            .instruction_limit = 1'000'000});
  }

  Engine& engine() const { return *engine_; }

  Stop run(Observer& observer) const {
    engine_->set_observer(&observer);
    Stop stop = engine_->resume({});
    while (!stop.is_final()) {
      stop = engine_->resume({.signal = stop.signal});
    }
    engine_->set_observer(nullptr);
    return stop;
  }

private:
  TemporaryDirectory folder_;
  std::unique_ptr<Engine> engine_;
};

class Recorder final : public Observer {
public:
  Recorder(const guest::Guest& guest, Address start) : guest_(guest), start_(start) {}

  Pace on_instruction(Machine& machine, Address pc) override {
    const Abi& abi = guest_.target->abi;
    if (recording_.empty() && abi.without_mode(pc) != start_) {
      return Pace::until_wake_point;
    }
    const Slot sp = abi.slot_of(abi.stack_pointer);
    const Address bottom =
        machine.registers(slot_bit(sp)).values[sp] + static_cast<Address>(abi.stack_bias);
    top_ = std::max(top_, bottom + 256);
    levels_.erase(levels_.begin(), levels_.lower_bound(bottom));
    levels_.insert(bottom);
    std::vector<AddressRange> stack;
    for (const Address level : levels_) {
      const AddressRange around{level - recorded_margin, std::min(top_, level + recorded_margin)};
      if (!stack.empty() && around.begin <= stack.back().end) {
        stack.back().end = around.end;
      } else {
        stack.push_back(around);
      }
    }
    recording_.push_back(std::make_unique<RecordedState>(guest_, machine, pc, stack));
    return Pace::every_instruction;
  }
  void on_signal(Machine& /*machine*/, int /*signal*/) override {}

  Recording take() { return std::move(recording_); }

private:
  const guest::Guest& guest_;
  Address start_;
  Address top_ = 0;
  std::set<Address> levels_;
  Recording recording_;
};

} // namespace

std::optional<EngineKind> quickest_engine(const Target& target) {
  for (const EngineKind kind : {EngineKind::unicorn, EngineKind::qemu}) {
    if (!why_unavailable(target, kind)) {
      return kind;
    }
  }
  return std::nullopt;
}

Result watch_guest(const guest::Guest& guest, EngineKind engine, const UnwinderOptions& unwinder,
                   bool has_vectors) {
  const StartedGuest started(guest, engine, has_vectors);
  GuestWatcher watcher(started.engine(), guest, {unwinder});
  const Stop stop = started.run(watcher);
  Result result{.program =
                    ProgramEnd{stop.reason == Stop::Reason::exited ? std::optional(stop.exit_status)
                                                                   : std::nullopt}};
  watcher.report(result);
  return result;
}

RecordedState::RecordedState(const guest::Guest& guest, Machine& machine, Address pc,
                             std::span<const AddressRange> stack)
    : guest_(guest), pc_(pc), registers_(machine.registers(all_slots)) {
  for (const AddressRange range : stack) {
    stack_.emplace_back(range.begin, read_readable(machine, range));
  }
}

const std::uint8_t* RecordedState::view(AddressRange range) {
  const auto within = [&](Address begin, const Bytes& bytes) {
    return begin <= range.begin && range.begin <= range.end && range.end <= begin + bytes.size()
               ? bytes.data() + (range.begin - begin)
               : nullptr;
  };
  for (const auto& [begin, bytes] : stack_) {
    if (const std::uint8_t* found = within(begin, bytes)) {
      return found;
    }
  }
  for (const guest::BuiltFunction& function : guest_.functions) {
    if (const std::uint8_t* found = within(function.address, function.code)) {
      return found;
    }
  }
  return nullptr;
}

bool RecordedState::read(Address address, std::span<std::uint8_t> into) {
  if (const std::uint8_t* bytes = view({address, address + into.size()})) {
    std::copy_n(bytes, into.size(), into.begin());
    return true;
  }
  // A decoder looks past the end of a function's last instruction.
  for (const guest::BuiltFunction& function : guest_.functions) {
    if (address >= function.address &&
        address < function.address + function.size + max_instruction_size) {
      for (std::size_t index = 0; index < into.size(); ++index) {
        const std::size_t offset = address - function.address + index;
        into[index] = offset < function.code.size() ? function.code[offset] : 0;
      }
      if (function.range().contains(address) || into.size() < max_instruction_size) {
        return true;
      }
    }
  }
  return false;
}

Recording record_guest(const guest::Guest& guest, EngineKind engine) {
  const StartedGuest started(guest, engine);
  const Address start = guest.target->abi.without_mode(guest.actions.at(1).begin);
  started.engine().add_wake_point(start);
  Recorder recorder(guest, start);
  started.run(recorder);
  return recorder.take();
}

Result replay_with_rows(const Recording& recording, const guest::Guest& guest,
                        emit::Function described, AdviceOptions advice) {
  described.lines.clear();
  Bytes object;
  if (const emit::Error error =
          emit::write_object(guest.target->abi.name, {&described, 1}, {}, object)) {
    throw Error(error.message);
  }
  Account account(*guest.target, {.advice = advice});
  Oracle oracle(*guest.target, account, {.instances = {.observes_all = advice.suggest}});
  oracle.code.add(
      std::make_shared<CodeUnit>(ObjectFile(std::move(object)), "object", Origin::jit_interface));
  Stepper stepper(oracle);
  for (const auto& state : recording) {
    stepper.observe(*state, state->pc());
  }
  stepper.finish();
  Result result;
  account.report(result);
  // The object itself is not on trial.
  std::erase_if(result.findings, [](const Finding& finding) { return finding.listing.empty(); });
  return result;
}

std::string describe_findings(const Result& result) {
  std::string text;
  for (const Finding& finding : result.findings) {
    text += fmt::format("{} {} {} at {}: {}\n", severity_name(finding.severity), finding.code,
                        finding.function, fmt::join(finding.offsets, ","), finding.message);
  }
  return text;
}

} // namespace jitrig::testing
