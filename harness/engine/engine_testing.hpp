#pragma once

// Shared by the engines' tests.

#include "harness/engine/launch.hpp"
#include "harness/support/process.hpp"
#include "targets/process_binding.hpp"
#include "testing/catch.hpp"
#include "testing/tiny_program.hpp"

#include <algorithm>
#include <functional>

namespace jitrig::testing {

enum class Runs : std::uint8_t { in_unicorn, in_qemu };

/// A target on an engine.
struct Rig {
  const Target& target;
  Runs runs;

  const Abi& abi() const { return target.abi; }

  std::unique_ptr<Engine> start(LaunchOptions options) const {
    static const FileDescriptor null_device = open_null_device();
    options.errors = null_device.get();
    if (options.qemu_arguments.empty()) {
      options.qemu_arguments = target.engines().qemu_arguments;
    }
    return (runs == Runs::in_unicorn ? start_unicorn : start_qemu)(target, options);
  }
  std::unique_ptr<Engine> start(TinyProgram& program) const {
    return start({.program = program.write()});
  }
};

/// Every pairing that is installed and wanted, each in a section of its own.
inline void on_rigs(const std::function<bool(const Rig&)>& is_wanted,
                    const std::function<void(const Rig&)>& test) {
  for (const Target* target : all_targets()) {
    const bool has_unicorn = !why_unavailable(*target, EngineKind::unicorn);
    const bool has_qemu = !why_unavailable(*target, EngineKind::qemu);
    for (const auto& [runs, is_there, name] : {std::tuple(Runs::in_unicorn, has_unicorn, "unicorn"),
                                               std::tuple(Runs::in_qemu, has_qemu, "qemu")}) {
      if (is_there && is_wanted({*target, runs})) {
        DYNAMIC_SECTION(target->abi.name << " on " << name) { test({*target, runs}); }
      }
    }
  }
}

inline void on_every_rig(const std::function<void(const Rig&)>& test) {
  on_rigs([](const Rig& /*rig*/) { return true; }, test);
}

class Recorder : public Observer {
public:
  Pace on_instruction(Machine& /*machine*/, Address pc) override {
    addresses.push_back(pc);
    return pace;
  }
  void on_signal(Machine& /*machine*/, int signal) override {
    signals.emplace_back(addresses.size(), signal);
  }
  void on_code_changed(AddressRange range) override { changes.push_back(range); }

  std::ptrdiff_t visits(Address pc) const { return std::ranges::count(addresses, pc); }

  Pace pace = Pace::every_instruction;
  std::vector<Address> addresses;
  /// Each with the number of instructions before it.
  std::vector<std::pair<std::size_t, int>> signals;
  std::vector<AddressRange> changes;
};

inline Stop run_to(Engine& engine, Address address) {
  engine.add_breakpoint(address);
  const Stop stop = engine.resume({});
  engine.remove_breakpoint(address);
  return stop;
}

inline std::optional<std::uint64_t> value_of(Engine& engine, DwarfRegister reg) {
  const Slot slot = engine.target().abi.slot_of(reg);
  return engine.registers(slot_bit(slot)).get(slot);
}

/// The status of an exit, or -1 for any other stop.
inline int exit_status_of(const Stop& stop) {
  return stop.reason == Stop::Reason::exited ? stop.exit_status : -1;
}

} // namespace jitrig::testing
