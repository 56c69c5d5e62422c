#include "harness/engine/unicorn/unicorn_engine.hpp"

#include "harness/engine/remote/description.hpp"
#include "harness/engine/unicorn/static_guest.hpp"
#include "harness/support/text.hpp"

#include <algorithm>

namespace jitrig {
namespace {

class UnicornEngine final : public Engine {
public:
  UnicornEngine(const Target& target, const LaunchOptions& options)
      : target_(target), binding_(target.engines()), guest_(target, options) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    return guest_.read(address, into);
  }
  const std::uint8_t* view(AddressRange range) override { return guest_.view(range); }
  Address pc() override { return guest_.pc(); }
  const RegisterSet& registers(SlotMask wanted) override { return guest_.registers(wanted); }

  const Target& target() const override { return target_; }
  Stop resume(Resume how) override { return last_stop_ = guest_.resume(how); }
  void interrupt() override { guest_.interrupt(); }
  const Stop& last_stop() const override { return last_stop_; }
  bool watching_is_cheap() const override { return true; }

  void add_breakpoint(Address address) override {
    guest_.breakpoints.add(address);
    guest_.unsettle(address);
  }
  void remove_breakpoint(Address address) override { guest_.breakpoints.remove(address); }
  void add_wake_point(Address address) override {
    guest_.wake_points.add(address);
    guest_.unsettle(address);
  }
  void remove_wake_point(Address address) override { guest_.wake_points.remove(address); }
  void set_observer(Observer* observer) override { guest_.set_observer(observer); }

  bool write(Address address, ByteView bytes) override { return guest_.write(address, bytes); }
  void set_register(Slot slot, std::uint64_t value) override {
    guest_.cpu().set_register(slot, value);
  }
  void set_pc(Address pc) override { guest_.set_pc(pc); }

  std::vector<ThreadId> threads() override {
    return last_stop_.is_final() ? std::vector<ThreadId>{} : std::vector{StaticGuest::only_thread};
  }
  void select_thread(ThreadId /*thread*/) override {}

  std::vector<Mapping> memory_map() override {
    std::vector<Mapping> mappings;
    for (const StaticImage::Region& region : guest_.image().regions()) {
      mappings.push_back(region.mapping);
    }
    std::ranges::sort(mappings, {}, [](const Mapping& mapping) { return mapping.range.begin; });
    return mappings;
  }

  std::optional<std::string> description(std::string_view annex) override {
    return annex == "target.xml" ? std::optional(write_description(binding_)) : std::nullopt;
  }

  std::string remote_registers() override {
    std::string all;
    for (unsigned number = 0; number < binding_.registers.size(); ++number) {
      all += remote_register(number).value_or("");
    }
    return all;
  }

  std::optional<std::string> remote_register(unsigned number) override {
    const RemoteRegister* reg = described(number);
    if (reg == nullptr) {
      return std::nullopt;
    }
    Bytes value(reg->bits / 8U);
    if (reg->name == binding_.pc_name) {
      store_unsigned(value, target_.abi.without_mode(pc()), ByteOrder::little);
    } else if (reg->unicorn_id) {
      guest_.cpu().read(*reg->unicorn_id, value);
    } else {
      return std::string(2 * value.size(), 'x');
    }
    return to_hex(swap_with_host(value, target_.abi.byte_order));
  }

  bool set_remote_register(unsigned number, ByteView value) override {
    const RemoteRegister* reg = described(number);
    if (reg == nullptr || !reg->unicorn_id || value.size() != reg->bits / 8U) {
      return false;
    }
    const Abi& abi = target_.abi;
    if (reg->name == binding_.pc_name) {
      set_pc(load_unsigned(value, abi.byte_order) | (pc() & abi.mode_mask));
      return true;
    }
    guest_.cpu().write(*reg->unicorn_id, swap_with_host(value, abi.byte_order));
    if (reg->name == binding_.mode_register) {
      set_pc(abi.without_mode(pc()) | guest_.cpu().mode_bits());
    }
    return true;
  }

  Bytes auxiliary_vector() override { return guest_.image().auxiliary_vector(); }

private:
  const RemoteRegister* described(unsigned number) const {
    return number < binding_.registers.size() && !binding_.registers[number].feature.empty()
               ? &binding_.registers[number]
               : nullptr;
  }

  const Target& target_;
  const EngineBinding& binding_;
  StaticGuest guest_;
  Stop last_stop_{.thread = StaticGuest::only_thread};
};

} // namespace

std::unique_ptr<Engine> make_unicorn_engine(const Target& target, const LaunchOptions& options) {
  return std::make_unique<UnicornEngine>(target, options);
}

} // namespace jitrig
