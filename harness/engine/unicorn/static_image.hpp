#pragma once

#include "harness/engine/launch.hpp"

namespace jitrig {

/// Zeroed host memory that costs nothing until it is touched.
class HostPages {
public:
  /// `protection` is as for `mmap`. Throws `Error` when there is no room.
  HostPages(std::size_t size, int protection);

  std::uint8_t* data() const { return pages_.get(); }

private:
  struct Unmap {
    std::size_t size;
    void operator()(std::uint8_t* pages) const;
  };

  std::unique_ptr<std::uint8_t, Unmap> pages_;
};

/// A static program and its stack in host memory, as `execve` would leave them.
class StaticImage {
public:
  struct Region {
    Mapping mapping;
    HostPages pages;
  };

  /// Throws `Error` for a malformed program, and `Unsupported` for a dynamic one.
  StaticImage(const Abi& abi, const LaunchOptions& options);

  const std::vector<Region>& regions() const { return regions_; }
  const Region* region_at(Address address) const;
  /// Null unless one region holds all of `range`.
  std::uint8_t* find(AddressRange range) const {
    for (const Region& region : regions_) {
      const AddressRange whole = region.mapping.range;
      if (whole.contains(range.begin) && range.size() <= whole.end - range.begin) {
        return region.pages.data() + (range.begin - whole.begin);
      }
    }
    return nullptr;
  }

  Address entry() const { return entry_; }
  Address stack_pointer() const { return stack_pointer_; }
  const Bytes& auxiliary_vector() const { return auxiliary_vector_; }

private:
  void add_region(Mapping mapping);
  void load(const Abi& abi, const std::filesystem::path& program);
  void build_stack(const Abi& abi, const LaunchOptions& options);

  std::vector<Region> regions_; ///< The stack comes first, because it is read most.
  Address entry_ = 0;
  Address stack_pointer_ = 0;
  Bytes auxiliary_vector_;
};

} // namespace jitrig
