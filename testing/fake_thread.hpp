#pragma once

#include "harness/oracle/records.hpp"
#include "targets/target.hpp"

#include <map>

namespace jitrig::testing {

/// An x86_64 thread whose registers and memory a test sets. Unwritten memory holds zeros.
class FakeThread final : public Machine {
public:
  FakeThread() { registers_.known = low_bits(static_cast<unsigned>(abi.registers.size())); }

  Address pc() override { return next; }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return registers_; }
  bool read(Address address, std::span<std::uint8_t> into) override {
    for (std::uint8_t& byte : into) {
      const auto found = memory_.find(address++);
      byte = found != memory_.end() ? found->second : 0;
    }
    return true;
  }

  std::uint64_t& operator[](std::string_view name) {
    return registers_.values[abi.slot_of(*emit::find_register(abi.name, name))];
  }
  void write(Address address, const Bytes& bytes) {
    for (const std::uint8_t byte : bytes) {
      memory_[address++] = byte;
    }
  }
  void push(std::uint64_t value) {
    Bytes bytes;
    append_unsigned(bytes, value, 8, abi.byte_order);
    write((*this)["rsp"] -= 8, bytes);
  }
  std::uint64_t pop() { return *read_unsigned(((*this)["rsp"] += 8) - 8, 8, abi.byte_order); }

  const Target& target = *find_target("x86_64");
  const Abi& abi = target.abi;
  Address next = 0;

private:
  RegisterSet registers_;
  std::map<Address, std::uint8_t> memory_;
};

class KeptJournal final : public Journal {
public:
  void write(Record&& record) override { records_.push_back(std::move(record)); }

  template <typename Kind> std::vector<Kind> all() const {
    std::vector<Kind> found;
    for (const Record& record : records_) {
      if (const auto* one = std::get_if<Kind>(&record)) {
        found.push_back(*one);
      }
    }
    return found;
  }

private:
  std::vector<Record> records_;
};

} // namespace jitrig::testing
