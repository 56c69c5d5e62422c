#include "harness/engine/qemu/child_memory.hpp"

#include "harness/engine/watch.hpp"
#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

namespace jitrig {
namespace {

constexpr std::size_t max_cached_read = 256;
constexpr std::size_t max_view_size = 1U << 20U;
/// The stub's packets hold 4 KiB of hex.
constexpr std::size_t stub_transfer_size = 1024;

} // namespace

Address guest_base_for(const Abi& abi) { return abi.address_size == 4 ? Address{1} << 36U : 0; }

ChildMemory::ChildMemory(const Abi& abi, pid_t child, StubClient& stub, Address probe)
    : highest_address_(abi.wrap(~Address{0})), base_(guest_base_for(abi)), child_(child),
      stub_(stub), file_(open(fmt::format("/proc/{}/mem", child).c_str(), O_RDWR | O_CLOEXEC)) {
  std::array<std::uint8_t, 32> direct{};
  std::array<std::uint8_t, 32> indirect{};
  is_direct_ = file_.is_open() && read_directly(probe, direct) == direct.size() &&
               read_through_stub(probe, indirect) && direct == indirect;
}

bool ChildMemory::holds(Address address, std::size_t size) const {
  return size == 0 || (address <= highest_address_ && size - 1 <= highest_address_ - address);
}

std::size_t ChildMemory::read_directly(Address address, std::span<std::uint8_t> into) const {
  const iovec local{into.data(), into.size()};
  const iovec remote{reinterpret_cast<void*>(base_ + address), into.size()};
  const ssize_t count = process_vm_readv(child_, &local, 1, &remote, 1, 0);
  return count > 0 ? static_cast<std::size_t>(count) : 0;
}

bool ChildMemory::read_through_stub(Address address, std::span<std::uint8_t> into) {
  std::vector<std::string> requests;
  for (std::size_t done = 0; done < into.size(); done += stub_transfer_size) {
    requests.push_back(fmt::format("m{:x},{:x}", address + done,
                                   std::min(stub_transfer_size, into.size() - done)));
  }
  for (const std::string& reply : stub_.ask_all(requests)) {
    const std::optional<Bytes> bytes = from_hex(reply);
    if (!bytes || bytes->size() != std::min(stub_transfer_size, into.size())) {
      return false;
    }
    std::memcpy(into.data(), bytes->data(), bytes->size());
    into = into.subspan(bytes->size());
  }
  return true;
}

bool ChildMemory::read_uncached(Address address, std::span<std::uint8_t> into) {
  if (!holds(address, into.size())) {
    return false;
  }
  if (!is_direct_) {
    return read_through_stub(address, into);
  }
  const bool is_whole = read_directly(address, into) == into.size();
  if (!is_whole && errno == ESRCH) {
    stub_.ask("qC"); // This throws for a dead QEMU, which must not pass for unmapped memory.
  }
  return is_whole;
}

bool ChildMemory::read(Address address, std::span<std::uint8_t> into) {
  if (into.empty() || into.size() > max_cached_read) {
    return read_uncached(address, into);
  }
  const std::uint8_t* bytes = view({address, address + into.size()});
  if (bytes != nullptr) {
    std::memcpy(into.data(), bytes, into.size());
  }
  return bytes != nullptr;
}

const std::uint8_t* ChildMemory::view(AddressRange range) {
  if (range.end <= range.begin || range.size() > max_view_size) {
    return nullptr;
  }
  for (const Block& block : std::span(blocks_).first(blocks_in_use_)) {
    if (block.range.begin <= range.begin && range.end <= block.range.end) {
      return &block.bytes[range.begin - block.range.begin];
    }
  }
  blocks_in_use_ %= blocks_.size();
  Block& block = blocks_[blocks_in_use_];
  const std::uint64_t unit = is_direct_ ? page_size : stub_transfer_size;
  block.range = {range.begin / unit * unit, align_up(range.end, unit)};
  block.bytes.resize(block.range.size());
  if (!read_uncached(block.range.begin, block.bytes)) {
    return nullptr;
  }
  ++blocks_in_use_;
  return &block.bytes[range.begin - block.range.begin];
}

bool ChildMemory::write(Address address, ByteView bytes) {
  forget();
  if (!holds(address, bytes.size())) {
    return false;
  }
  if (is_direct_) {
    return pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(base_ + address)) ==
           std::ssize(bytes);
  }
  for (std::size_t done = 0; done < bytes.size(); done += stub_transfer_size) {
    const ByteView part = bytes.subspan(done, std::min(stub_transfer_size, bytes.size() - done));
    if (stub_.ask(fmt::format("M{:x},{:x}:{}", address + done, part.size(), to_hex(part))) !=
        "OK") {
      return false;
    }
  }
  return true;
}

} // namespace jitrig
