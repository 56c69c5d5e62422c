#pragma once

// Which record describes which code is decided once all of both are known, so it cannot depend on
// when a file was flushed. Like perf, it takes the latest record for an address. Unlike perf, it
// also asks that the bytes fit, and lets a record come after its code has begun to run.
//
//     time ->   record f0   f0 runs   bytes change   record f1   f1 runs   (flush)
//               `---------> version 0                `---------> version 1, or another instance

#include "harness/code/likeness.hpp"
#include "harness/explain/account/history.hpp"
#include "harness/explain/account/perf_records.hpp"

namespace jitrig {

/// The instructions of one instance that one record describes.
struct Attachment {
  PerfRecord* record = nullptr; ///< Null for those that none does.
  History* history = nullptr;
  std::vector<std::uint32_t> offsets{}; ///< Ascending, in the instance.
  /// The instance's first and last version that ran under the record.
  std::uint32_t first_version = 0;
  std::uint32_t last_version = 0;
  std::string why_lost{};      ///< To the real perf; empty if it finds the record.
  bool is_also_in_map = false; ///< For a jitdump's record, which perf prefers.
};

class Timeline {
public:
  /// `preserved` is every register that any function may preserve.
  Timeline(const Abi& abi, Decoder& decoder, SlotMask preserved, PerfRecords& records);

  /// Histories must be given in the order of starting. Marks the records that have run.
  std::vector<Attachment> attach(History& history);
  /// The latest record for an address in the history's process, whatever its bytes; or null.
  const PerfRecord* latest_at(const History& history, Address address) const;

private:
  /// The records that cover one stretch of addresses, by time.
  using Rivals = std::vector<PerfRecord*>;
  /// By the start of each stretch.
  using Stretches = std::map<Address, Rivals>;
  struct Files {
    Stretches jitdump{};
    Stretches map{};
    std::multimap<Address, const PerfRecord*> loads{}; ///< By their address.
  };
  /// One version of an instance.
  struct Code {
    const History& history;
    ByteView bytes;
    Time time;
    Time end;
    std::map<const PerfRecord*, Likeness> compared{};
  };

  void index(Stretches& stretches, const std::vector<PerfRecord*>& records) const;
  static const Rivals* rivals_at(const Stretches& stretches, Address address);
  /// Why perf's mapping of a jitdump's record is no longer whole when the code starts; or empty.
  std::string why_overlaid(const Attachment& attachment) const;
  Likeness compare(Code& code, const PerfRecord& record) const;
  std::vector<PerfRecord*> choose(const Rivals* rivals, Code& code) const;

  const Abi& abi_;
  Decoder& decoder_;
  SlotMask preserved_;
  const PerfRecords& records_;
  std::map<Id, Files> by_family_;
};

} // namespace jitrig
