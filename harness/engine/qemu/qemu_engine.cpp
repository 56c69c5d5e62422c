#include "harness/engine/qemu/qemu_engine.hpp"

namespace jitrig {

QemuDriver& QemuEngine::living() {
  if (has_ended()) {
    throw Error("the guest has ended");
  }
  return driver_;
}

QemuDriver& QemuEngine::in_qemu() {
  if (driver_.is_in_stretch()) {
    throw Error("an observer may read the guest's state, but not change it");
  }
  return living();
}

StubRegisters& QemuEngine::stub_registers() {
  in_qemu();
  return guest_.stub_registers();
}

bool QemuEngine::write(Address address, ByteView bytes) {
  return !has_ended() && in_qemu().write(address, bytes);
}

void QemuEngine::set_register(Slot slot, std::uint64_t value) {
  stub_registers().set_slot(slot, value);
}

void QemuEngine::set_pc(Address pc) { stub_registers().set_pc(pc); }

std::vector<ThreadId> QemuEngine::threads() {
  if (has_ended()) {
    return {};
  }
  return guest_.gate().has_seen_threads() ? guest_.threads() : std::vector{guest_.stopped_thread()};
}

void QemuEngine::select_thread(ThreadId thread) {
  in_qemu();
  guest_.select_thread(thread);
}

std::vector<Mapping> QemuEngine::memory_map() {
  if (!has_ended()) {
    driver_.refresh_map();
  }
  return guest_.map().describe();
}

std::optional<std::string> QemuEngine::description(std::string_view annex) {
  return has_ended() && annex != "target.xml" ? std::nullopt
                                              : guest_.stub_registers().description(annex);
}

std::string QemuEngine::remote_registers() {
  if (last_stop().reason == Stop::Reason::signal) {
    guest_.flush_windows_at_signal();
  }
  return stub_registers().block();
}

std::optional<std::string> QemuEngine::remote_register(unsigned number) {
  const auto index = stub_registers().find_number(number);
  const std::string_view text = index ? stub_registers().text(*index) : "";
  return text.empty() ? std::nullopt : std::optional<std::string>(text);
}

bool QemuEngine::set_remote_register(unsigned number, ByteView value) {
  const auto index = stub_registers().find_number(number);
  return index && stub_registers().set(*index, value);
}

Bytes QemuEngine::auxiliary_vector() {
  const std::string vector = has_ended() ? "" : guest_.stub().transfer("auxv", "").value_or("");
  return {vector.begin(), vector.end()};
}

} // namespace jitrig
