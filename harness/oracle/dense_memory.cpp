#include "harness/oracle/dense_memory.hpp"

#include "targets/bytes.hpp"

#include <map>
#include <mutex>
#include <vector>

namespace jitrig {
namespace {

// AddressSanitizer must see each block come and go.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool is_sanitized = true;
#elif defined(__has_feature)
constexpr bool is_sanitized = __has_feature(address_sanitizer);
#else
constexpr bool is_sanitized = false;
#endif

class DenseMemory final : public std::pmr::memory_resource {
  /// Huge pages would cost more to clear than they save, at least in a virtual machine.
  static constexpr std::size_t chunk_size = std::size_t{1} << 20U;

  void* do_allocate(std::size_t wanted, std::size_t /*alignment*/) override {
    const std::size_t size = align_up(wanted, cache_line_size);
    const std::scoped_lock locked(mutex_);
    if (std::vector<void*>& spare = spare_[size]; !spare.empty()) {
      void* block = spare.back();
      spare.pop_back();
      return block;
    }
    if (size > rest_.size()) {
      add_chunk(size);
    }
    void* block = rest_.data();
    rest_ = rest_.subspan(size);
    return block;
  }
  void do_deallocate(void* block, std::size_t size, std::size_t /*alignment*/) override {
    const std::scoped_lock locked(mutex_);
    spare_[align_up(size, cache_line_size)].push_back(block);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  void add_chunk(std::size_t least) {
    const std::size_t size = std::max(least, chunk_size);
    void* chunk = operator new(size, std::align_val_t{cache_line_size});
    rest_ = {static_cast<std::byte*>(chunk), size};
  }

  std::mutex mutex_;
  std::span<std::byte> rest_;
  std::map<std::size_t, std::vector<void*>> spare_; ///< By size. Few sizes are ever asked for.
};

} // namespace

std::pmr::memory_resource& dense_memory() {
  // Never destroyed: other threads run on while the process exits.
  static auto* const memory = is_sanitized ? std::pmr::new_delete_resource() : new DenseMemory;
  return *memory;
}

} // namespace jitrig
