#pragma once

#include "harness/unwind/unwinders.hpp"

#include <functional>
#include <map>

namespace jitrig {

/// An object whose code is in the guest's memory.
struct Module {
  ObjectFile object;
  std::string name{};
  bool registered = false; ///< Through the JIT interface, rather than loaded from a file.
  std::unique_ptr<Unwinder> unwinder{};
};

/// A symbol, or failing that an FDE.
struct CodeFunction {
  std::shared_ptr<Module> module{};
  std::string name{};
  std::vector<std::string> aliases{};
  AddressRange range{};
  std::uint64_t local_entry = 0; ///< The offset of a second way in, as under PowerPC's ELFv2.
};

/// Which object and function each address belongs to, as libraries and JIT code come and go.
class CodeMap {
public:
  explicit CodeMap(UnwinderOptions options = {}) : options_(std::move(options)) {}

  /// A registered object claims only its functions and FDEs, since a JIT's `.text` may span a whole
  /// arena. Where two objects claim an address, the later one has it.
  std::shared_ptr<Module> add(ObjectFile object, std::string name, bool registered);
  void remove(const std::shared_ptr<Module>& module);

  /// Addresses have no mode bit.
  std::shared_ptr<Module> module_at(Address address) const;
  std::optional<CodeFunction> function_at(Address address) const;
  /// Its symbols, and the FDEs that start outside them.
  std::vector<CodeFunction> functions_of(const std::shared_ptr<Module>& module) const;
  bool starts_fde(const Module& module, Address address) const;
  /// A registered module whose code overlaps `range`, or null.
  std::shared_ptr<Module> registered_overlap(AddressRange range) const;
  /// Ascending, and disjoint.
  static std::vector<AddressRange> claimed_ranges(const ObjectFile& object, bool registered);

  Unwinder& unwinder(Module& module) const;
  const UnwinderOptions& options() const { return options_; }

  /// Told of every range whose owner changes.
  std::function<void(AddressRange)> on_change{};
  /// A last chance to add the owner of code that is about to run, and has none.
  std::function<void(Address)> on_ownerless{};

private:
  struct Claim {
    Address end = 0;
    std::shared_ptr<Module> module{};
  };
  using Claims = std::map<Address, Claim>;

  std::optional<CodeFunction> function_in(std::shared_ptr<Module> module, Address address) const;
  static const Claim* find_claim(const Claims& claims, Address address);
  const std::vector<AddressRange>& fde_ranges(const Module& module) const;

  UnwinderOptions options_;
  Claims loaded_;
  Claims registered_;
  mutable std::map<const Module*, std::vector<AddressRange>> fde_ranges_;
};

} // namespace jitrig
