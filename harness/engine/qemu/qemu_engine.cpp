#include "harness/engine/qemu/qemu_engine.hpp"

#include "harness/support/text.hpp"

namespace jitrig {

QemuGuest& QemuEngine::living() {
  if (has_ended()) {
    throw Error("the guest has ended");
  }
  return guest_;
}

bool QemuEngine::write(Address address, ByteView bytes) {
  return !has_ended() && driver_.write(address, bytes);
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

void QemuEngine::select_thread(ThreadId thread) { living().select_thread(thread); }

std::vector<Mapping> QemuEngine::memory_map() {
  if (!has_ended()) {
    driver_.refresh_map();
  }
  return guest_.map().describe();
}

std::vector<std::string> QemuEngine::escapes() const {
  const ThreadGate& gate = guest_.gate();
  std::vector<std::string> sentences;
  if (!gate.is_working()) {
    sentences.emplace_back(
        "any child process: ptrace is forbidden here, so it is not known whether there was one");
  }
  if (gate.children_started() != 0) {
    sentences.push_back("the program forked " + counted(gate.children_started(), "time") +
                        ", and its children ran unseen");
  }
  if (gate.has_seen_exec()) {
    sentences.emplace_back("the program replaced itself by exec, and the new one ran unseen");
  }
  return sentences;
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
