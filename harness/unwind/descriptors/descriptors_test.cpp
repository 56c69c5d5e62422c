#include "harness/object/byte_reader.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/descriptors/managed_stack.hpp"
#include "harness/unwind/trace.hpp"
#include "testing/catch.hpp"

namespace jitrig {
namespace {

using testing::contains;

class WordMemory final : public Memory {
public:
  bool read(Address address, std::span<std::uint8_t> into) override {
    const auto found = words.find(address);
    if (found != words.end()) {
      store_unsigned(into, found->second, ByteOrder::little);
    }
    return found != words.end();
  }

  std::map<Address, std::uint64_t> words;
};

constexpr Address managed_trap = 0x9000;
constexpr Address managed_host = 0x8000;
constexpr Address newest_sp = 0x70000;

/// Three frames, laid out by hand in either direction. In words from the newest stack pointer:
///   0 live, 1 dead, 2 returns to 0x1200        (at 0x1100, with one argument)
///   3 its argument, 4 live, 5 returns to 0x1300 (at 0x1200)
///   6 returns to the host                       (at 0x1300, with a handler)
struct HandmadeStack {
  explicit HandmadeStack(bool up)
      : grows_up(up), table({.grows_up = up}, {{0x1100, 3, 2, 1, {}, {true, false, false, true}},
                                               {0x1200, 3, 2, 0, {}, {false, true, false}},
                                               {0x1300, 1, 0, 0, 0x1340, {false}}}) {
    for (const auto& [index, word] : std::map<int, std::uint64_t>{
             {0, 10}, {1, 11}, {2, 0x1200}, {3, 13}, {4, 14}, {5, 0x1300}, {6, managed_host}}) {
      memory.words[word_at(index)] = word;
    }
  }

  Address sp_at(Address words) const {
    return grows_up ? newest_sp - 8 * words : newest_sp + 8 * words;
  }
  Address word_at(Address index) const { return sp_at(grows_up ? index + 1 : index); }

  bool grows_up;
  DescriptorTable table;
  WordMemory memory;
  ManagedStack stack{
      *find_abi("riscv64"), memory,
      [this](Address address) { return address < 0x2000 ? &table : nullptr; },
      [this](Address address, std::uint64_t word) { memory.words.at(address) = word; },
      managed_trap};
};

} // namespace

TEST_CASE("the descriptor walk finds frames and roots whichever way the stack grows") {
  HandmadeStack made(GENERATE(false, true));
  const StackScan scan = made.stack.walk({0x1100, newest_sp});
  REQUIRE(scan.frames.size() == 3);
  CHECK(scan.end.reason == UnwindStop::Reason::outermost_frame);
  CHECK(scan.frames[2].caller == CallSite{managed_host, made.sp_at(7)});
  std::string slots;
  for (const ManagedFrame& frame : scan.frames) {
    for (const StackSlot& slot : frame.slots) {
      slots += std::to_string(made.memory.words.at(slot.address)) + (slot.live ? "L " : "d ");
    }
  }
  CHECK(slots == "10L 11d 13L 14L ");
  CHECK(made.stack.unwind_to_handler(scan) == CallSite{0x1340, made.sp_at(6)});

  CHECK(made.stack.walk({0x1100, newest_sp}, 2).end.reason == UnwindStop::Reason::depth_limit);
  CHECK(made.stack.walk({0x1104, newest_sp}).end.reason == UnwindStop::Reason::no_rows);
  CHECK(made.stack.walk({0x1100, 0x100}).end.reason == UnwindStop::Reason::unreadable_memory);
}

TEST_CASE("the return trap follows a return and a throw whichever way the stack grows") {
  HandmadeStack made(GENERATE(false, true));
  const CallSite newest{0x1100, newest_sp};
  made.stack.set_trap(made.stack.walk(newest).frames[0]);
  CHECK(made.memory.words[made.word_at(2)] == managed_trap);
  CHECK(made.stack.walk_new_frames(newest).frames.size() == 1);
  CHECK(made.stack.walk(newest).frames.size() == 3);

  const CallSite middle{0x1200, made.sp_at(3)};
  CHECK(made.stack.pass_trap(middle.sp) == middle.return_address);
  CHECK(made.memory.words[made.word_at(5)] == managed_trap);

  CHECK(made.stack.unwind_to_handler(made.stack.walk(middle)).has_value());
  CHECK(made.memory.words[made.word_at(6)] == managed_trap);
  CHECK(made.stack.pass_trap(made.sp_at(7)) == managed_host);
  CHECK_FALSE(made.stack.trap().has_value());
}

TEST_CASE("a managed stack prints every slot and traces its search") {
  HandmadeStack made(false);
  std::string traced;
  set_trace_sink([&](std::string_view line) { traced += line; });
  set_tracing("ts");
  const StackScan scan = made.stack.walk({0x1100, newest_sp}, 1);
  set_tracing("");
  set_trace_sink({});
  CHECK_THAT(traced, contains("size=3 arguments=1 live=0,3") && contains("caller 0x1200"));
  CHECK(made.stack.print(scan, [](Address address) { return std::to_string(address); }) ==
        "#0 4352, sp 0x70000\n"
        "     0x70000  slot 0       live  0xa\n"
        "     0x70008  slot 1       dead  0xb\n"
        "     0x70018  argument 0   live  0xd\n"
        "     0x70010  returns to 4608\n"
        "end: depth limit: 1 frame\n");
}

TEST_CASE("a descriptor table written by hand is read and a damaged one is refused") {
  const Bytes bytes = *from_hex("4a534431"
                                "00000001"
                                "00000010"
                                "00000001"
                                "00000020"
                                "0000000000001234"
                                "0000000000001250"
                                "00000003"
                                "00000002"
                                "00000001"
                                "00000009");
  const DescriptorTable table = DescriptorTable::read(bytes, ByteOrder::big, 0x10000);
  CHECK(table.layout().grows_up);
  CHECK(table.layout().reserved == 16);
  CHECK(table.find(0x1234) == nullptr);
  REQUIRE(table.find(0x11234) != nullptr);
  CHECK(*table.find(0x11234) ==
        StackDescriptor{0x11234, 3, 2, 1, 0x11250, {true, false, false, true}});

  CHECK_THROWS_AS(DescriptorTable::read(bytes, ByteOrder::little), MalformedData);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    CHECK_THROWS_AS(DescriptorTable::read(ByteView(bytes).first(size), ByteOrder::big),
                    MalformedData);
  }
  Bytes huge = bytes;
  huge[36] = 0xff;
  CHECK_THROWS_WITH(DescriptorTable::read(huge, ByteOrder::big), contains("limit"));
}

TEST_CASE("a mistake in a descriptor file names its line and its cause") {
  const auto read = [](const std::string& line) { DescriptorFile("# note\r\n" + line, "d.txt"); };
  CHECK_NOTHROW(read("Stack UP\r\nreserved 0x10\nF+8\tSIZE=2 live=0 handler=+20 # note"));
  CHECK_THROWS_WITH(read("F+8 siz=2"), "d.txt:2: 'siz=2' is no field; the nearest is 'size=...'");
  CHECK_THROWS_WITH(read("F+8 live=0"), contains("needs 'size='"));
  CHECK_THROWS_WITH(read("F+8 size=2 live=2"), contains("from 0 to 1"));
  CHECK_THROWS_WITH(read("F size=2"), contains("FUNCTION+OFFSET"));
}

} // namespace jitrig
