#pragma once

#include "harness/engine/engine.hpp"
#include "targets/engine_binding.hpp"

#include <set>

namespace jitrig {

/// A stopped program, which a debugger may read but neither change nor run. A `resume` stays where
/// it is: at a breakpoint if the debugger has one there, as a CPU would, and otherwise interrupted.
class FrozenEngine final : public Engine {
public:
  explicit FrozenEngine(Engine& engine)
      : engine_(engine), stop_{.thread = engine.last_stop().thread} {}

  const Target& target() const override { return engine_.target(); }
  Address pc() override { return engine_.pc(); }
  const RegisterSet& registers(SlotMask wanted) override { return engine_.registers(wanted); }
  bool read(Address address, std::span<std::uint8_t> into) override {
    return engine_.read(address, into);
  }

  Stop resume(Resume /*how*/) override {
    const bool hits = breakpoints_.contains(target().abi.without_mode(pc()));
    stop_.reason = hits ? Stop::Reason::breakpoint : Stop::Reason::interrupted;
    return stop_;
  }
  void interrupt() override {}
  const Stop& last_stop() const override { return stop_; }
  bool watching_is_cheap() const override { return false; }

  void add_breakpoint(Address address) override { breakpoints_.insert(address); }
  void remove_breakpoint(Address address) override { breakpoints_.erase(address); }
  void add_wake_point(Address /*address*/) override {}
  void remove_wake_point(Address /*address*/) override {}
  void set_observer(Observer* /*observer*/) override {}

  bool write(Address /*address*/, ByteView /*bytes*/) override { return false; }
  void set_register(Slot /*slot*/, std::uint64_t /*value*/) override {}
  void set_pc(Address /*pc*/) override {}
  /// A debugger sets the program counter before it resumes in place, and must not be refused.
  bool set_remote_register(unsigned /*number*/, ByteView /*value*/) override { return true; }

  std::vector<ThreadId> threads() override { return {stop_.thread}; }
  void select_thread(ThreadId /*thread*/) override {}
  std::vector<Mapping> memory_map() override { return engine_.memory_map(); }
  std::optional<std::string> description(std::string_view annex) override {
    std::optional<std::string> text = engine_.description(annex);
    const std::size_t end = text ? text->rfind("</target>") : std::string::npos;
    if (end != std::string::npos && text->find("linux") == std::string::npos) {
      text->insert(end, target().engines().linux_feature);
    }
    return text;
  }
  std::string remote_registers() override { return engine_.remote_registers(); }
  std::optional<std::string> remote_register(unsigned number) override {
    return engine_.remote_register(number).value_or(
        "xx"); // Unavailable, if only `linux_feature` has it.
  }
  Bytes auxiliary_vector() override { return engine_.auxiliary_vector(); }

private:
  Engine& engine_;
  Stop stop_;
  std::set<Address> breakpoints_;
};

} // namespace jitrig
