#pragma once

#include "harness/code/chooser.hpp"
#include "harness/code/code_map.hpp"
#include "harness/oracle/calls/activation.hpp"
#include "harness/oracle/scribe.hpp"

#include <set>

namespace jitrig {

struct InstanceOptions {
  CodeChoice choice{};
  /// Chooses the code of files, beside what `choice` does.
  std::function<bool(const CodeFunction&)> also_chooses{};
  bool observes_all = false; ///< All chosen code, so that other rows can be tried on it.
};

/// Starts an instance for each function that runs, and ends it when its code is gone. Addresses
/// have no mode bit, but for a `pc`. It is used under the process's lock.
class InstanceMap {
public:
  InstanceMap(const Abi& abi, Decoder& decoder, const CodeMap& code, Scribe& scribe,
              InstanceOptions options);

  /// Null outside every function, and in generated code that has yet to run.
  Instance* at(Address address);
  /// The same for code that is about to run.
  Instance* about_to_run(Address pc, Memory& memory);
  /// A call shows that a function starts there, which may be within what was taken for another.
  void note_callee(Address pc, Memory& memory);
  /// Looks for changes to the bytes near `address`. Returns false if they have ended the instance.
  bool verify(Instance& instance, Address address, Memory& memory);
  /// Notes an instruction that has been decoded. Returns false likewise.
  bool add_instruction(Instance& instance, AddressRange instruction, Memory& memory);

  /// The units that describe the code have changed.
  void end_all(AddressRange range);
  void unmap(AddressRange range);
  /// Has the function at an address checked, as what a chosen IFUNC stands for.
  void choose_function_at(Address address);
  /// The process writes one of perf's files, which may also describe registered code.
  void expect_records(Origin origin) { perf_files_ |= origin_bit(origin); }
  /// It needs no lock.
  bool expects_records(Origin origin) const { return (perf_files_ & origin_bit(origin)) != 0; }

  const Chooser& chooser() const { return chooser_; }
  /// Every register that any function may preserve.
  SlotMask preserved() const { return preserved_; }
  /// Changes whenever an address gets another owner.
  std::uint64_t generation() const { return generation_; }
  std::size_t ended() const { return ended_.size(); }
  void free_ended(const InUse& in_use);
  /// Whether so many registered functions have run that it is time for `shed`.
  bool is_crowded() const { return unshed_.size() >= next_shedding_; }
  /// Frees what can be made again for them, since most will never run again. One that does is then
  /// judged afresh, as by a new thread, and is not shed twice. No thread may be running.
  void shed(const InUse& in_use);

  /// Asked of code that is about to run, and that no unit describes. It may add one.
  std::function<bool(Address pc, Memory&)> is_generated{};
  /// Where else an address is mapped.
  std::function<std::vector<Address>(Address)> aliases_of{};
  /// Told of each range whose sites are finished with.
  std::function<void(AddressRange)> on_change{};

private:
  /// An unpublished instance owns less than its range once a call has shown that to be too long.
  struct Owner {
    Address end = 0;
    std::unique_ptr<Instance> instance{};
  };
  using Owners = std::multimap<Address, Owner>; ///< By their start.

  bool is_chosen(const CodeFunction& function) const;
  bool awaits_jitdump(CodeUnit& file, Address address) const;
  CodeUnit* describing_unit(Address address) const;
  static Owners::iterator find(Owners& owners, const CodeUnit& unit, AddressRange range);
  Instance* at(Address address, CodeUnit* unit);
  Instance* described_at(Address address, CodeUnit& unit);
  Instance& start(Owners& owners, CodeFunction function);
  Instance& start_unpublished(Address pc, Memory& memory);
  void read_code(Instance& instance, Memory& memory);
  bool follow_change(Instance& instance, Memory& memory);
  void end_in(Owners& owners, AddressRange range, bool is_unmapped);
  Owners::iterator end(Owners& owners, Owners::iterator owner, bool is_unmapped);
  void change(AddressRange range);

  const Abi& abi_;
  Decoder& decoder_;
  const CodeMap& code_;
  Scribe& scribe_;
  InstanceOptions options_;
  Chooser chooser_;
  SlotMask preserved_;
  std::shared_ptr<CodeUnit> no_unit_;
  std::atomic<Origins> perf_files_ = 0;
  Owners described_;
  Owners unpublished_;
  /// The one of those that was last asked for, and all that it owns.
  Instance* latest_ = nullptr;
  AddressRange latest_range_{};
  std::vector<std::unique_ptr<Instance>> ended_;
  std::set<Address> implementations_;
  std::size_t unpublished_count_ = 0;
  std::unordered_set<Instance*> unshed_; ///< Those that are registered, and alive.
  std::size_t next_shedding_ = many_units;
  std::uint64_t generation_ = 0;
};

} // namespace jitrig
