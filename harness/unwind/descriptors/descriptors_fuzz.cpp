#include "harness/object/bytes_at_address.hpp"
#include "harness/unwind/descriptors/descriptor_unwinder.hpp"
#include "harness/unwind/descriptors/managed_stack.hpp"
#include "harness/unwind/row_evaluator.hpp"
#include "testing/handmade_elf.hpp"

namespace jitrig {
namespace {

constexpr Address fuzzed_code_size = 16;

/// The input is the stack as well, and its small words are return addresses.
void walk_fuzzed_stack(const Abi& abi, const DescriptorTable& table, Memory& memory) {
  ManagedStack stack(
      abi, memory, [&](Address) { return &table; }, [](Address, std::uint64_t) {}, 0x100);
  for (Address address = 0; address < fuzzed_code_size; ++address) {
    const StackScan scan = stack.walk({address, 64}, 4);
    if (!scan.frames.empty()) {
      stack.print(scan, [](Address) { return "f"; });
      stack.set_trap(scan.frames.back());
      stack.unwind_to_handler(scan);
      return;
    }
  }
}

} // namespace
} // namespace jitrig

// The input is tried as the section and as the file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace jitrig;
  const Bytes bytes(data, data + size);
  BytesAtAddress memory(0, bytes);
  testing::HandmadeElf elf(size % 2 == 0 ? "x86_64" : "mips", 0, fuzzed_code_size);
  elf.functions = {{"f", 0, fuzzed_code_size}};
  const ObjectFile object(elf.add({std::string(descriptor_section), bytes}).build());

  std::shared_ptr<const DescriptorFile> file;
  std::optional<DescriptorTable> table;
  try {
    file = std::make_shared<DescriptorFile>(std::string(bytes.begin(), bytes.end()), "fuzz");
  } catch (const Error&) {
    file = nullptr;
  }
  try {
    table = file ? file->table_for(object) : DescriptorTable::read(bytes, object.byte_order());
  } catch (const MalformedData&) {
    table.reset();
  }
  DescriptorUnwinder unwinder(object, file);
  for (Address address = 1; address < fuzzed_code_size; ++address) {
    if (auto found = unwinder.find_row(ReturnAddress{address}, memory);
        std::holds_alternative<Row>(found)) {
      Recovered recovered;
      PreparedRow(object.abi(), std::get<Row>(found))
          .evaluate({.known = all_slots}, address, memory, recovered);
    }
  }
  if (table) {
    walk_fuzzed_stack(object.abi(), *table, memory);
  }
  return 0;
}
