#pragma once

#include "harness/oracle/evidence.hpp"
#include "targets/target.hpp"

#include <deque>
#include <unordered_map>

namespace jitrig {

/// What an instruction looks like from one `View`.
struct SiteView {
  Evidence* evidence = nullptr; ///< Null until it is first checked.
  const PreparedRow* row = nullptr;
  bool unknowable = false; ///< The unwinder says that it cannot tell.
};

/// Everything about one executed address that does not change from visit to visit.
struct Site {
  Address pc = 0;            ///< With the mode bit.
  Site* successor = nullptr; ///< The site that followed last time, which usually follows again.
  bool stale = true;
  bool under_test = false;
  bool may_change = false; ///< Generated code, whose bytes are compared on each visit.
  bool starts_function = false;
  /// A jump, or a call within a function, that proved to be a real call by being returned to.
  bool acts_as_call = false;
  bool loads_stack_pointer = false;
  /// Whether the next instruction needs no more than `computed` and `loaded` applied.
  bool is_plain = false;
  bool moves_data = false; ///< It loads, stores or copies.
  SlotMask computed = 0;
  SlotMask loaded = 0;
  SlotMask copied = 0; ///< Registers that it copies or stores.
  std::uint64_t visits = 0;
  FunctionRecord* function = nullptr;
  std::array<SiteView, 2> views{};
  Instruction instruction{};
  std::array<std::uint8_t, max_instruction_size> bytes{};

  Address end() const { return pc + instruction.size; }
};

/// Decides what is checked.
struct Selection {
  /// By default, everything.
  std::function<bool(const CodeFunction&)> under_test{};
  /// For a private calling convention; nothing means the ABI's callee-saved registers.
  std::function<std::optional<SlotMask>(const CodeFunction&)> preserved{};
  /// All that `preserved` may add to the ABI's, since they must be noted at every call.
  SlotMask further_preserved = 0;
};

/// Sites and function records are never moved or freed, so pointers to them stay good.
class SiteCache {
public:
  SiteCache(const Target& target, CodeMap& code, Selection selection);

  Site& at(Address pc, Memory& memory);
  /// Like `at`, for the site that `previous` led to.
  Site& after(Site* previous, Address pc, Memory& memory) {
    Site* site = previous != nullptr ? previous->successor : nullptr;
    if (site == nullptr || site->pc != pc || site->stale ||
        (site->may_change && !is_current(*site, memory))) {
      site = &at(pc, memory);
      if (previous != nullptr) {
        previous->successor = site;
      }
    }
    return *site;
  }
  const Site* find(Address pc) const;
  /// With `owner_changed`, the functions there are finished with, too.
  void invalidate(AddressRange range, bool owner_changed);

  /// Creates the record if there is none yet.
  FunctionRecord* function_at(Address address, Memory& memory);
  const std::deque<FunctionRecord>& functions() const { return functions_; }
  Decoder& decoder() const { return *decoder_; }
  /// Executed addresses that belong to no object, without the mode bit.
  const std::set<Address>& ownerless() const { return ownerless_; }

private:
  bool is_current(const Site& site, Memory& memory) const {
    const Address address = abi_.without_mode(site.pc);
    // Most instructions fit a word, which needs no call to compare.
    const std::uint8_t* word =
        site.instruction.size <= 8 ? memory.view({address, address + 8}) : nullptr;
    return word == nullptr ? has_same_bytes(site, memory)
                           : ((load_in_place(word, 8, ByteOrder::little) ^
                               load_in_place(site.bytes.data(), 8, ByteOrder::little)) &
                              low_bits(8 * site.instruction.size)) == 0;
  }
  bool has_same_bytes(const Site& site, Memory& memory) const;
  void build(Site& site, Memory& memory);
  bool was_replaced(const FunctionRecord& function, Address address, ByteView now,
                    Memory& memory) const;
  void summarise_effects(Site& site) const;

  const Abi& abi_;
  CodeMap& code_;
  Selection selection_;
  std::unique_ptr<Decoder> decoder_;
  std::unordered_map<Address, Site> sites_;
  std::map<Address, std::vector<Site*>> pages_;
  std::deque<FunctionRecord> functions_;
  std::map<Address, FunctionRecord*> live_functions_;
  std::set<Address> ownerless_;
};

/// As many as can be read of `range`, from its start.
Bytes read_readable(Memory& memory, AddressRange range);

} // namespace jitrig
