#include "harness/engine/unicorn/runner.hpp"

#include <utility>

namespace jitrig {

UnicornRunner::UnicornRunner(const Target& target)
    : abi_(target.abi), cpu_(target), decoder_(target.decoder()) {
  const auto add_hook = [this](int type, auto* callback) {
    uc_hook hook = 0;
    // A range that ends before it begins means every address.
    check_unicorn(
        uc_hook_add(cpu_.handle(), &hook, type, reinterpret_cast<void*>(callback), this, 1, 0),
        "add a hook");
  };
  add_hook(UC_HOOK_CODE, on_code);
  add_hook(UC_HOOK_INTR, on_exception);
}

bool UnicornRunner::read(Address address, std::span<std::uint8_t> into) {
  while (!into.empty()) {
    const std::size_t size = std::min<std::size_t>(into.size(), page_size - address % page_size);
    const std::uint8_t* bytes = view({address, address + size});
    if (bytes == nullptr) {
      return false;
    }
    std::memcpy(into.data(), bytes, size);
    into = into.subspan(size);
    address += size;
  }
  return true;
}

std::optional<UnicornRunner::Fault> UnicornRunner::run() {
  is_leaving_ = false;
  exception_.reset();
  previous_ = ~Address{0};
  const uc_err error = uc_emu_start(cpu_.handle(), pc_, 0, 0, 0);
  cpu_.forget_registers();
  if (thrown_) {
    std::rethrow_exception(std::exchange(thrown_, nullptr));
  }
  if (is_leaving_ && !exception_ && error == UC_ERR_OK) {
    return std::nullopt;
  }
  const Fault fault{error, exception_};
  if (fault.is_fetch()) {
    pc_ = cpu_.stored_pc();
  }
  return fault;
}

void UnicornRunner::leave() {
  is_leaving_ = true;
  set_budget(1);
  uc_emu_stop(cpu_.handle());
}

void UnicornRunner::set_budget(std::uint64_t instructions) {
  counted_ = instructions_run();
  granted_ = budget_ = instructions;
}

inline void UnicornRunner::visit(Address address, std::size_t size) {
  const RecentPage& recent = recent_pages_[address / page_size % recent_pages_.size()];
  Page& page = recent.address == page_of(address) ? *recent.page : find_page(page_of(address));
  const std::size_t offset = address % page_size;
  const Address previous = std::exchange(previous_, address);
  cpu_.forget_registers();
  const bool is_observed = pace_ == Pace::every_instruction;
  const Settled enough = is_observed ? Settled::while_observed : Settled::always;
  if (--budget_ == 0 || page.settled[offset] < enough || address == previous ||
      (!page.live.empty() && page.snapshot.may_differ(page.live, offset, size) &&
       page.snapshot.differs(page.live, offset, size))) [[unlikely]] {
    visit_slowly(page, address, size, previous);
    return;
  }
  pc_ = address | cpu_.mode_bits();
  if (is_observed) {
    pace_ = observer_->on_instruction(*this, pc_);
  }
}

void UnicornRunner::on_code(uc_engine* /*unicorn*/, Address address, std::uint32_t size,
                            void* self) {
  auto& runner = *static_cast<UnicornRunner*>(self);
  // No exception can pass through Unicorn's generated code.
  try {
    runner.visit(address, size);
  } catch (...) {
    runner.thrown_ = std::current_exception();
    runner.leave();
  }
}

void UnicornRunner::on_exception(uc_engine* unicorn, std::uint32_t number, void* self) {
  static_cast<UnicornRunner*>(self)->exception_ = number;
  uc_emu_stop(unicorn);
}

void UnicornRunner::visit_slowly(Page& page, Address address, std::size_t size, Address previous) {
  if (is_leaving_) {
    leave();
    return;
  }
  pc_ = address | cpu_.mode_bits();
  // Unicorn gives a nonsensical size for an instruction that it cannot decode.
  Visit visit{
      .address = address, .size = std::min(size, max_instruction_size), .previous = previous};
  const std::size_t offset = address % page_size;
  if (page.snapshot.differs(page.live, offset, visit.size)) {
    const AddressRange changed = page.snapshot.update(page.live);
    visit.rewritten = {page_of(address) + changed.begin, page_of(address) + changed.end};
    page.settled = {};
    repeating_.reset();
  }
  if (address == previous && repeating_ != address) {
    if (const auto instruction = decode(pc_); instruction && instruction->flow == Flow::next) {
      repeating_ = address;
    }
  }
  visit.is_repeat = address == previous && repeating_ == address;
  if (visit.is_repeat && budget_ != 0 && !visit.rewritten) {
    return;
  }
  // Set first, so that a point which is added meanwhile has the last word.
  page.settled[offset] = Settled::always;
  if (const Settled settled = attend(visit); settled != Settled::always) {
    settle_at_most(address, settled);
  }
}

UnicornRunner::Page& UnicornRunner::find_page(Address address) {
  const auto [found, is_new] = pages_.try_emplace(address);
  Page& page = found->second;
  if (is_new && may_be_rewritten(address)) {
    page.live = CodeSnapshot::view_of(*this, address);
    page.snapshot.update(page.live);
  }
  recent_pages_[address / page_size % recent_pages_.size()] = {address, &page};
  return page;
}

void UnicornRunner::settle_at_most(Address address, Settled limit) {
  if (const auto found = pages_.find(page_of(address)); found != pages_.end()) {
    Settled& settled = found->second.settled[address % page_size];
    settled = std::min(settled, limit);
  }
}

void UnicornRunner::drop_translations(Address page) {
  uc_ctl_remove_cache(cpu_.handle(), page, page + page_size);
}

void UnicornRunner::forget_code(AddressRange range) {
  auto at = pages_.lower_bound(page_of(range.begin));
  while (at != pages_.end() && at->first < range.end) {
    drop_translations(at->first);
    recent_pages_[at->first / page_size % recent_pages_.size()] = {};
    at = pages_.erase(at);
  }
  repeating_.reset();
}

} // namespace jitrig
