#include "targets/unicorn_context.hpp"

#include <unicorn/unicorn.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace jitrig {
namespace {

class SavedContext {
public:
  explicit SavedContext(uc_engine* unicorn) : unicorn_(unicorn) {
    uc_context* context = nullptr;
    if (uc_context_alloc(unicorn, &context) == UC_ERR_OK) {
      context_.reset(context);
    }
    if (!context_ || uc_context_save(unicorn, context) != UC_ERR_OK) {
      throw std::runtime_error("cannot save Unicorn's context");
    }
  }

  std::span<std::uint8_t> bytes() const {
    return {reinterpret_cast<std::uint8_t*>(context_.get()), uc_context_size(unicorn_)};
  }
  bool restore() const { return uc_context_restore(unicorn_, context_.get()) == UC_ERR_OK; }

  std::size_t find(std::uint32_t marker) const {
    std::vector<std::size_t> places;
    for (std::size_t at = 0; at + sizeof marker <= bytes().size(); at += sizeof marker) {
      if (std::memcmp(&bytes()[at], &marker, sizeof marker) == 0) {
        places.push_back(at);
      }
    }
    if (places.size() != 1) {
      throw std::runtime_error("cannot find the floating-point registers in Unicorn's context");
    }
    return places.front();
  }

  /// The `size` low bytes of the register whose low 32 bits are at `offset`.
  std::span<std::uint8_t> register_at(std::size_t offset, std::size_t size) const {
    return bytes().subspan(std::endian::native == std::endian::big ? offset + 4 - size : offset,
                           size);
  }

private:
  uc_engine* unicorn_;
  std::unique_ptr<uc_context, decltype(&uc_context_free)> context_{nullptr, uc_context_free};
};

} // namespace

void ContextBank::locate(uc_struct* unicorn) {
  const SavedContext context(unicorn);
  first_ = context.find(first_marker);
  stride_ = context.find(second_marker) - first_;
}

bool ContextBank::read(uc_struct* unicorn, int number, std::span<std::uint8_t> value) const {
  if (stride_ == 0) {
    return false;
  }
  const SavedContext context(unicorn);
  std::ranges::copy(
      context.register_at(first_ + static_cast<std::size_t>(number) * stride_, value.size()),
      value.begin());
  return true;
}

bool ContextBank::write(uc_struct* unicorn, int number, ByteView value) const {
  if (stride_ == 0) {
    return false;
  }
  const SavedContext context(unicorn);
  std::ranges::copy(
      value, context.register_at(first_ + static_cast<std::size_t>(number) * stride_, value.size())
                 .begin());
  return context.restore();
}

} // namespace jitrig
