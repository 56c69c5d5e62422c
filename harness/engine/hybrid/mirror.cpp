#include "harness/engine/hybrid/mirror.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <csignal>
#include <mutex>
#include <utility>

namespace jitrig {
namespace {

thread_local Mirror* accessed_mirror = nullptr;
std::mutex handler_mutex;
unsigned handler_users = 0;
struct sigaction displaced_action{};

void on_segmentation_fault(int signal, siginfo_t* fault, void* /*context*/) {
  const int saved_errno = errno;
  if (accessed_mirror == nullptr ||
      !accessed_mirror->fetch_at(static_cast<const std::uint8_t*>(fault->si_addr))) {
    sigaction(signal, &displaced_action, nullptr); // A real crash, which now happens again.
  }
  errno = saved_errno;
}

} // namespace

Mirror::Access::Access(Mirror& mirror) {
  accessed_mirror = &mirror;
  if (const std::lock_guard lock(handler_mutex); handler_users++ == 0) {
    struct sigaction action{};
    action.sa_sigaction = on_segmentation_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &displaced_action);
  }
}

Mirror::Access::~Access() {
  accessed_mirror = nullptr;
  if (const std::lock_guard lock(handler_mutex); --handler_users == 0) {
    sigaction(SIGSEGV, &displaced_action, nullptr);
  }
}

Mirror::Mirror(ChildMemory& child)
    : child_(child), originals_(max_loans * cluster_size, PROT_READ | PROT_WRITE) {
  loans_.reserve(max_loans); // The handler must not allocate.
}

Mirror::Region& Mirror::add(const ChildMapping& mapping) {
  const std::size_t size = mapping.range.size();
  Region region{mapping, HostPages(size, PROT_NONE),
                std::vector<bool>(align_up(size, cluster_size) / cluster_size)};
  return regions_.emplace(mapping.range.end, std::move(region)).first->second;
}

void Mirror::remove(AddressRange range) {
  recent_pages_ = {};
  regions_.erase(range.end);
}

Mirror::Region* Mirror::region_at(Address address) {
  const auto found = regions_.upper_bound(address);
  if (found == regions_.end() || !found->second.mapping.range.contains(address)) {
    return nullptr;
  }
  return &found->second;
}

const std::uint8_t* Mirror::view_slowly(AddressRange range) {
  Region* region = region_at(range.begin);
  if (region == nullptr || range.size() > region->mapping.range.end - range.begin) {
    return nullptr;
  }
  const std::uint64_t offset = range.begin - region->mapping.range.begin;
  for (std::size_t cluster = offset / cluster_size; cluster * cluster_size < offset + range.size();
       ++cluster) {
    if (!region->is_present[cluster]) {
      fetch(*region, cluster);
    }
  }
  const std::uint8_t* bytes = region->pages.data() + offset;
  recent_page(range.begin) = {page_of(range.begin), bytes - range.begin % page_size};
  return bytes;
}

std::span<std::uint8_t> Mirror::bytes_of(const Region& region, std::size_t cluster) {
  const std::size_t offset = cluster * cluster_size;
  return {region.pages.data() + offset,
          std::min<std::size_t>(cluster_size, region.mapping.range.size() - offset)};
}

bool Mirror::fetch_at(const std::uint8_t* host_address) {
  for (auto& [end, region] : regions_) {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(host_address) -
                                  reinterpret_cast<std::uintptr_t>(region.pages.data());
    if (offset < region.mapping.range.size() && !region.is_present[offset / cluster_size]) {
      fetch(region, offset / cluster_size);
      return true;
    }
  }
  return false;
}

void Mirror::fetch(Region& region, std::size_t cluster) {
  const ChildMapping& mapping = region.mapping;
  const bool is_loan = mapping.writable || mapping.shared;
  if (is_loan && loans_.size() == max_loans) {
    release();
  }
  const std::span<std::uint8_t> bytes = bytes_of(region, cluster);
  mprotect(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE);
  // What lies past the end of a mapped file stays zero.
  child_.read_directly(mapping.range.begin + cluster * cluster_size, bytes);
  region.is_present[cluster] = true;
  if (is_loan) {
    std::memcpy(originals_.data() + loans_.size() * cluster_size, bytes.data(), bytes.size());
    loans_.push_back({&region, cluster});
    region.has_loans = true;
    holds_shared_memory_ |= mapping.shared && mapping.writable;
  }
}

void Mirror::write_back(const Loan& loan, const std::uint8_t* original) {
  const ByteView bytes = bytes_of(*loan.region, loan.cluster);
  const Address address = loan.region->mapping.range.begin + loan.cluster * cluster_size;
  // With another writer about, an unchanged byte must not be written.
  const bool is_exact = has_other_writers_ || loan.region->mapping.shared;
  for (std::size_t page = 0; page < bytes.size(); page += page_size) {
    if (std::memcmp(&bytes[page], original + page, page_size) == 0) {
      continue;
    }
    if (is_exact) {
      child_.write_changes(address + page, bytes.subspan(page, page_size), original + page);
    } else {
      child_.write(address + page, bytes.subspan(page, page_size));
    }
  }
}

bool Mirror::has_changes() const {
  for (std::size_t i = 0; i < loans_.size(); ++i) {
    const ByteView bytes = bytes_of(*loans_[i].region, loans_[i].cluster);
    if (std::memcmp(bytes.data(), originals_.data() + i * cluster_size, bytes.size()) != 0) {
      return true;
    }
  }
  return false;
}

void Mirror::release() {
  for (std::size_t i = 0; i < loans_.size(); ++i) {
    write_back(loans_[i], originals_.data() + i * cluster_size);
  }
  for (const auto [region, cluster] : loans_) {
    region->is_present[cluster] = false;
    if (std::exchange(region->has_loans, false)) {
      mprotect(region->pages.data(), region->mapping.range.size(), PROT_NONE);
    }
  }
  loans_.clear();
  recent_pages_ = {};
  holds_shared_memory_ = false;
}

} // namespace jitrig
