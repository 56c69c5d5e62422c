#include "harness/unwind/walk.hpp"

#include "testing/catch.hpp"

#include <map>

namespace jitrig {
namespace {

constexpr Address walk_stack_top = 0x7000;

/// Words of an x86-64 stack, by address.
class WalkedStack final : public Memory {
public:
  explicit WalkedStack(std::map<Address, std::uint64_t> words) : words_(std::move(words)) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    const auto word = words_.find(address);
    if (word != words_.end()) {
      store_unsigned(into, word->second, ByteOrder::little);
    }
    return word != words_.end();
  }

private:
  std::map<Address, std::uint64_t> words_;
};

/// One row for all the code below 0x400, with the return address just under the CFA.
class OneRowUnwinder final : public Unwinder {
public:
  OneRowUnwinder(const Abi& abi, std::int64_t frame_size)
      : Unwinder(abi), frame_size_(frame_size) {}

  std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& /*memory*/) override {
    if (lookup_address(abi(), pc) >= 0x400) {
      return UnwindStop{UnwindStop::Reason::no_rows};
    }
    return Row{.cfa = {abi().stack_pointer, frame_size_},
               .rules = {{abi().return_column, RegisterRule::Kind::offset, -8}},
               .return_column = abi().return_column};
  }

private:
  std::int64_t frame_size_;
};

Walk walk_words(std::map<Address, std::uint64_t> words, std::int64_t frame_size = 8,
                std::size_t depth_limit = max_walk_depth) {
  const Abi& abi = *find_abi("x86_64");
  OneRowUnwinder unwinder(abi, frame_size);
  WalkedStack stack(std::move(words));
  Frame innermost{.pc = InterruptedPc{0x100}};
  innermost.registers.set(abi.slot_of(abi.stack_pointer), walk_stack_top);
  return walk_stack(abi, innermost, stack, [&](Address) { return &unwinder; }, depth_limit);
}

} // namespace

TEST_CASE("a walk ends with a named reason") {
  using Reason = UnwindStop::Reason;
  // A call may be a function's last instruction, so 0x400 is still looked up inside the row.
  const Walk whole = walk_words({{0x7000, 0x200}, {0x7008, 0x400}, {0x7010, 0}});
  CHECK(whole.end.reason == Reason::outermost_frame);
  REQUIRE(whole.frames.size() == 3);
  CHECK(address_of(whole.frames[2].pc) == 0x400);
  CHECK(std::holds_alternative<ReturnAddress>(whole.frames[2].pc));

  CHECK(walk_words({{0x7000, 0x401}}).end.reason == Reason::no_rows);
  CHECK(walk_words({{0x7000, 0x200}}).end.reason == Reason::unreadable_memory);
  CHECK(walk_words({{0x6ff8, 0x100}}, 0).end.reason == Reason::no_progress);
  CHECK(walk_words({{0x7000, 0x200}, {0x7008, 0x300}}, 8, 2).end.reason == Reason::depth_limit);
}

} // namespace jitrig
