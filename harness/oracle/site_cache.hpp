#pragma once

#include "harness/code/code_map.hpp"
#include "harness/oracle/site.hpp"
#include "targets/target.hpp"

#include <deque>

namespace jitrig {

/// Decides what is checked.
struct Selection {
  /// By default, everything.
  std::function<bool(const CodeFunction&)> under_test{};
  /// Whether code that is yet to be named could turn out to be under test. By default it could.
  std::function<bool(const CodeUnit&)> may_be_under_test{};
  /// Whether the callers of such code are checked meanwhile.
  bool checks_callers_of_unpublished = true;
  /// For a private calling convention; nothing means the ABI's callee-saved registers.
  std::function<std::optional<SlotMask>(const CodeFunction&)> preserved{};
  /// All that `preserved` may add to the ABI's, since they must be noted at every call.
  SlotMask further_preserved = 0;
};

/// Sites and functions are never moved or freed, so pointers to them stay good.
class SiteCache {
public:
  /// Without `checks_unpublished`, such code is only provisional.
  SiteCache(const Target& target, CodeMap& code, Selection selection, bool checks_unpublished);

  /// Enough for control to arrive there.
  Site& place(Address pc);
  /// Also enough for control to leave from there.
  Site& described(Address pc, const Instruction& instruction, Memory& memory);
  /// With a body.
  Site& at(Address pc, Memory& memory);
  /// Like `at`, for the site that `previous` led to.
  Site& after(const Site* previous, Address pc, Memory& memory) {
    Site* site = previous != nullptr ? previous->body().successor : nullptr;
    if (site == nullptr || site->pc != pc || site->stale ||
        (site->may_change && !is_current(*site, memory))) {
      site = &at(pc, memory);
      if (previous != nullptr) {
        previous->body().successor = site;
      }
    }
    return *site;
  }
  const Site* find(Address pc) const;
  /// For a site that may be stale by now, whose instruction is then no longer known.
  SiteBody& body_of(Site& site, Memory& memory);
  /// With `owner_changed`, the functions there are finished with, too.
  void invalidate(AddressRange range, bool owner_changed);

  /// Has the function at an address checked, as what a chosen IFUNC stands for.
  void choose_function_at(Address address);

  /// Null outside every function. The address has no mode bit.
  RunningFunction* function_at(Address address);
  /// Stands for the call before a return address to which no call was seen. It has a function,
  /// unless the code has none.
  Site& before(Address return_address);
  /// One that no site leads to. `address` is where it is entered.
  RunningFunction& add_function(CodeFunction described,
                                std::vector<std::shared_ptr<CodeUnit>> other_units,
                                Address address);
  /// One of unknown effects where it cannot be decoded.
  Instruction decode(Address pc, Memory& memory) const;
  Decoder& decoder() const { return *decoder_; }

  /// A last chance to add the owner of code that is about to run, and has none.
  std::function<void(Address pc, Memory&)> on_ownerless{};
  /// Told when the functions in a range are finished with.
  std::function<void(AddressRange)> on_retired{};

private:
  std::uint64_t fingerprint(const Site& site, Memory& memory) const;
  bool is_current(const Site& site, Memory& memory) const {
    const Address address = abi_.without_mode(site.pc);
    // Most instructions fit a word, which needs no call to compare.
    const std::uint8_t* word = site.size <= 8 ? memory.view({address, address + 8}) : nullptr;
    return site.fingerprint ==
           (word != nullptr ? load_in_place(word, 8, ByteOrder::little) & low_bits(8U * site.size)
                            : fingerprint(site, memory));
  }
  bool is_chosen(const CodeFunction& function) const;
  Site& renewed(Address pc, Memory& memory);
  void describe(Site& site, const Instruction& instruction, Memory& memory) const;
  SiteBody& add_body(Site& site, Instruction instruction, Memory& memory);
  bool was_replaced(RunningFunction& function, Address address, const Instruction& instruction,
                    Memory& memory) const;
  bool drop_outdated_units(RunningFunction& function, bool was_replaced, Memory& memory);

  const Abi& abi_;
  CodeMap& code_;
  Selection selection_;
  bool checks_unpublished_;
  std::unique_ptr<Decoder> decoder_;
  std::deque<Site> sites_;
  std::deque<SiteBody> bodies_;
  std::map<Address, Site*> before_;
  std::map<Address, std::vector<Site*>> pages_; ///< Without the stale ones.
  std::array<Site*, 1024> recent_{};
  std::deque<RunningFunction> functions_;
  std::map<Address, RunningFunction*> live_functions_;
  std::set<std::pair<std::shared_ptr<CodeUnit>, Address>> implementations_;
};

/// As much of a function as is listed. A symbol may span a JIT's whole arena.
Bytes read_function_code(const CodeFunction& function, Memory& memory);

} // namespace jitrig
