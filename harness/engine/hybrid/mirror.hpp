#pragma once

#include "harness/engine/qemu/child_map.hpp"
#include "harness/engine/unicorn/static_image.hpp"
#include "harness/engine/watch.hpp"

namespace jitrig {

/// A copy of the QEMU child's memory for Unicorn to work on. Each mapping starts out inaccessible,
/// and a part is fetched when it is first touched, from a handler of our own SIGSEGV. So Unicorn
/// needs no memory hook, and the cost follows what a stretch of code uses.
class Mirror {
public:
  struct Region {
    ChildMapping mapping;
    HostPages pages;
    std::vector<bool> is_present; ///< By cluster.
    bool has_loans = false;
  };

  /// The mirror's memory may be touched only by the thread that holds one of these.
  class Access {
  public:
    explicit Access(Mirror& mirror);
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access();
  };

  explicit Mirror(ChildMemory& child);

  /// By their end address.
  const std::map<Address, Region>& regions() const { return regions_; }
  /// These two need the mirror to be released.
  Region& add(const ChildMapping& mapping);
  void remove(AddressRange range);

  Region* region_at(Address address);
  /// Null unless one region holds all of `range`.
  const std::uint8_t* view(AddressRange range) {
    const RecentPage& recent = recent_page(range.begin);
    return recent.address == page_of(range.begin) &&
                   range.size() <= page_size - range.begin % page_size
               ? recent.bytes + range.begin % page_size
               : view_slowly(range);
  }

  /// Writes what changed back to the child, and forgets all that the child could now change.
  void release();
  /// Whether `release` would write anything.
  bool has_changes() const;
  /// Whether it holds writable memory that another mapping or process can see.
  bool holds_shared_memory() const { return holds_shared_memory_; }
  /// From now on the kernel may write to the child for another thread while Unicorn runs.
  void expect_other_writers() { has_other_writers_ = true; }
  /// For the signal handler. False when the address is none of the mirror's missing parts.
  bool fetch_at(const std::uint8_t* host_address);

private:
  static constexpr std::size_t cluster_size = 16384;
  static constexpr std::size_t max_loans = 8192;

  /// A present cluster that `release` gives up. Its index finds the bytes as they were fetched.
  struct Loan {
    Region* region = nullptr;
    std::size_t cluster = 0;
  };

  /// A page that is present.
  struct RecentPage {
    Address address = 1;
    const std::uint8_t* bytes = nullptr;
  };

  /// Hashed, since stacks and code both tend to lie at round addresses.
  RecentPage& recent_page(Address address) {
    return recent_pages_[static_cast<std::uint32_t>(address / page_size) * 0x9e3779b1U >> 24U];
  }
  static std::span<std::uint8_t> bytes_of(const Region& region, std::size_t cluster);
  const std::uint8_t* view_slowly(AddressRange range);
  void fetch(Region& region, std::size_t cluster);
  void write_back(const Loan& loan, const std::uint8_t* original);

  ChildMemory& child_;
  std::map<Address, Region> regions_;
  std::array<RecentPage, 256> recent_pages_{};
  std::vector<Loan> loans_;
  HostPages originals_;
  bool holds_shared_memory_ = false;
  bool has_other_writers_ = false;
};

} // namespace jitrig
