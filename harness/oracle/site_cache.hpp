#pragma once

#include "harness/oracle/instance_map.hpp"

#include <bitset>

namespace jitrig {

/// Finds the site at a pc, and decodes its instruction. A site lasts until `free_ended` finds that
/// its instance has ended, and that nothing points to it. It is used under the process's lock.
class SiteCache {
public:
  SiteCache(const Abi& abi, Decoder& decoder, InstanceMap& instances);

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
  Site* find(Address pc) const;
  std::vector<Site*> all_in(AddressRange range) const;
  /// For a site that may be stale by now, whose instruction is then no longer known.
  SiteBody& body_of(Site& site, Memory& memory);
  /// Stands for the call before a return address to which no call was seen.
  Site& before(Address return_address);
  /// One of unknown effects where it cannot be decoded.
  Instruction decode(Address pc, Memory& memory) const;

  /// The code there gets new sites when it next runs.
  void retire(AddressRange range);
  /// Has an engine translate it again.
  void plan_again(const Site& site) const { on_retired(range_from(abi_.without_mode(site.pc), 1)); }
  /// Also sheds what is due. No thread may be running.
  void free_ended(const InUse& in_use);

  const Abi& abi() const { return abi_; }
  Decoder& decoder() const { return decoder_; }
  InstanceMap& instances() const { return instances_; }

  /// Told of each range whose sites an engine may no longer use.
  std::function<void(AddressRange)> on_retired{};

private:
  /// A search need not look at the sites that it passes.
  struct Placed {
    Address pc = 0;
    Site* site = nullptr;
  };

  static constexpr Address page_size = 256;
  struct Page {
    std::vector<Placed> sites{};        ///< Without the stale ones.
    std::bitset<page_size> ever_used{}; ///< Spares new code the search.

    Site* find(Address pc) const;
  };

  std::uint64_t fingerprint(const Site& site, Memory& memory) const;
  bool is_current(const Site& site, Memory& memory) const {
    const Address address = abi_.without_mode(site.pc);
    // Most instructions fit a word, which needs no call to compare.
    const std::uint8_t* word = site.size <= 8 ? memory.view({address, address + 8}) : nullptr;
    return site.fingerprint ==
           (word != nullptr ? load_unsigned({word, 8}, ByteOrder::little) & low_bits(8U * site.size)
                            : fingerprint(site, memory));
  }
  Site& add_site(Address pc, Instance* instance);
  Site& renewed(Address pc, Memory& memory);
  void describe(Site& site, const Instruction& instruction, Memory& memory) const;
  SlotMask computed_from_stack_pointer(const Site& site, Memory& memory) const;
  static SiteBody& add_body(Site& site, Instruction instruction);

  const Abi& abi_;
  Decoder& decoder_;
  InstanceMap& instances_;
  std::pmr::forward_list<Site> ownerless_{&dense_memory()};
  std::map<Address, Site*> before_;
  std::map<Address, Page> pages_;
  decltype(pages_)::iterator latest_page_ = pages_.end();
  std::array<Placed, 1024> recent_{};
};

} // namespace jitrig
