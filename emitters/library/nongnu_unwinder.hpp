#pragma once

#include <array>
#include <jitrig/emit.hpp>

namespace jitrig::emit {

/// nongnu libunwind throws in libgcc's place, and does not look at what that was given. In a
/// program without it, this class does nothing.
class NongnuEntries {
public:
  /// Before `publish`. The FDE must stay until `withdraw`.
  void prepare(const Function& function, const void* fde);
  void publish();
  void withdraw();

private:
  /// Its `unw_dyn_info_t`, from version 1.6 on, with a table of one entry.
  struct DynamicInfo {
    std::array<void*, 2> links{};
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    std::uintptr_t global_pointer = 0;
    std::int32_t format = 0;
    std::int32_t padding = 0;
    std::uintptr_t load_offset = 0;
    std::uintptr_t name = 0;
    std::uintptr_t base = 0;
    std::uintptr_t table_words = 0;
    const void* table = nullptr;
    std::array<std::uintptr_t, 2> rest_of_union{};
    std::array<std::int32_t, 2> entry{}; ///< The code from `start`, and its FDE from `base`.
  };

  std::vector<DynamicInfo> infos_;
  bool is_published_ = false;
};

} // namespace jitrig::emit
