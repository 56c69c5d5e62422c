#pragma once

#include "harness/code/code_map.hpp"
#include "harness/code/publication.hpp"
#include "harness/object/range_index.hpp"
#include "harness/report/result.hpp"
#include <functional>

namespace jitrig {

/// Something wrong with how code was published.
struct SourceFault {
  std::string code{};
  std::string function{};
  std::string message{};
  Readers readers = 0;
  Severity severity = Severity::object;
  std::string producer{};
  bool is_generated = false;
  bool is_in_system_library = false;
};

/// A JIT that writes through one mapping and runs through another must publish the second.
inline SourceFault wrong_mapping(std::string function, Origin origin) {
  return {"wrong-mapping", std::move(function),
          "it is registered in one mapping of its memory, and runs in another", readers_of(origin)};
}

/// What every source tells of its work.
struct SourceListener {
  /// After the unit has entered the code map, if it is to.
  std::function<void(const std::shared_ptr<CodeUnit>& unit, Memory& memory)> on_published{};
  /// Just before the unit leaves it.
  std::function<void(CodeUnit& unit)> on_retracted{};
  std::function<void(SourceFault fault)> on_fault{};
};

/// A way to publish generated code by calling a function. It turns those calls into units of the
/// code map.
class CodeSource {
public:
  CodeSource() = default;
  CodeSource(const CodeSource&) = delete;
  CodeSource& operator=(const CodeSource&) = delete;
  virtual ~CodeSource() = default;

  /// Returns the addresses in the file at which `on_hook` must be called.
  virtual std::vector<Address> on_file_loaded(const CodeUnit& file) = 0;
  virtual void on_file_unloaded(const CodeUnit& file) = 0;
  /// Before the instruction at `hook` executes.
  virtual void on_hook(Address hook, Machine& machine) = 0;
  /// Looks for what was published in silence. No other thread may be running.
  virtual void audit(Memory& memory) = 0;
};

/// Where a hook on a function goes: both of its entries lead through the local one.
inline Address hook_address(const ObjectFile& file, const ObjectSymbol& function) {
  const Address address = file.abi().without_mode(function.address);
  const FunctionSymbol* symbol = file.function_at(address);
  return address + (symbol != nullptr ? symbol->local_entry : 0);
}

/// One of the first four arguments, at a function's first instruction.
inline Address argument_of(const Abi& abi, std::size_t index, Machine& machine) {
  if (!abi.argument_registers.empty()) {
    return abi.wrap(machine.value(abi.slot_of(abi.argument_registers.at(index))));
  }
  const Address place =
      machine.value(abi.slot_of(abi.stack_pointer)) + (index + 1) * abi.address_size;
  return machine.read_unsigned(place, abi.address_size, abi.byte_order).value_or(0);
}

/// A file that perf reads after the run. So a record may come long after its code ran, and nothing
/// is ever taken back.
class PerfFile {
public:
  using Publications = std::vector<Publication>;

  PerfFile(const Abi& abi, std::string name, std::function<void(SourceFault)> on_fault)
      : abi_(abi), name_(std::move(name)), on_fault_(std::move(on_fault)) {}
  PerfFile(const PerfFile&) = delete;
  PerfFile& operator=(const PerfFile&) = delete;
  virtual ~PerfFile() = default;

  /// Reads the whole records at the front of `bytes`, which are the file's from `offset` on. With
  /// `is_all`, the file ends there.
  virtual Publications read(ByteView bytes, bool is_all) = 0;
  std::uint64_t offset() const { return offset_; }
  /// Whether the rest cannot be read.
  bool is_over() const { return is_over_; }

protected:
  void report(std::string code, std::string function, const std::string& message,
              Severity severity = Severity::object) {
    constexpr std::size_t max_faults = 100;
    std::size_t& count = severity == Severity::warning ? warnings_ : errors_;
    if (count < max_faults) {
      ++count;
      on_fault_(
          {std::move(code), std::move(function), message, reader_bit(Reader::perf), severity});
    }
  }

  /// Throws `Error` for code that no object could hold.
  void require_room(const Publication& publication) const {
    constexpr std::uint64_t max_size = (std::uint64_t{1} << 31U) - 1;
    if (publication.size > max_size) {
      throw Error("its size must be below 2 GiB");
    }
    if (publication.size > abi_.wrap(~abi_.without_mode(publication.address)) ||
        abi_.wrap(publication.address) != publication.address) {
      throw Error("its code lies outside the target's address space");
    }
  }

  const Abi& abi_;
  std::string name_;
  std::uint64_t offset_ = 0;
  bool is_over_ = false;

private:
  std::function<void(SourceFault)> on_fault_;
  std::size_t errors_ = 0;
  std::size_t warnings_ = 0;
};

} // namespace jitrig
