#pragma once

#include "harness/engine/qemu/qemu_driver.hpp"

namespace jitrig {

/// The `Engine` interface over QEMU. `QemuDriver` decides how the guest moves.
class QemuEngine final : public Engine {
public:
  QemuEngine(const Target& target, const LaunchOptions& options)
      : target_(target), guest_(target, options),
        driver_(target, guest_, options.instruction_limit) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    return !has_ended() && guest_.read(address, into);
  }
  const std::uint8_t* view(AddressRange range) override {
    return has_ended() ? nullptr : guest_.view(range);
  }
  Address pc() override { return living().pc(); }
  const RegisterSet& registers(SlotMask wanted) override { return living().registers(wanted); }

  const Target& target() const override { return target_; }
  Stop resume(Resume how) override { return driver_.resume(how); }
  void interrupt() override { guest_.request_interrupt(); }
  const Stop& last_stop() const override { return driver_.last_stop(); }
  bool watching_is_cheap() const override { return false; }

  void add_breakpoint(Address address) override {
    driver_.add_point(PointKind::breakpoint, address);
  }
  void remove_breakpoint(Address address) override {
    driver_.remove_point(PointKind::breakpoint, address);
  }
  void add_wake_point(Address address) override { driver_.add_point(PointKind::wake, address); }
  void remove_wake_point(Address address) override {
    driver_.remove_point(PointKind::wake, address);
  }
  void set_observer(Observer* observer) override { driver_.set_observer(observer); }

  bool write(Address address, ByteView bytes) override;
  void set_register(Slot slot, std::uint64_t value) override;
  void set_pc(Address pc) override;

  std::vector<ThreadId> threads() override;
  void select_thread(ThreadId thread) override;
  std::vector<Mapping> memory_map() override;
  std::vector<std::string> escapes() const override;

  std::optional<std::string> description(std::string_view annex) override;
  std::string remote_registers() override;
  std::optional<std::string> remote_register(unsigned number) override;
  bool set_remote_register(unsigned number, ByteView value) override;
  Bytes auxiliary_vector() override;

private:
  bool has_ended() const { return driver_.last_stop().is_final(); }
  /// Throws `Error` once the guest has ended.
  QemuGuest& living();
  StubRegisters& stub_registers() { return living().stub_registers(); }

  const Target& target_;
  QemuGuest guest_;
  QemuDriver driver_;
};

} // namespace jitrig
