#include "harness/object/bytes_at_address.hpp"
#include "harness/unwind/expression.hpp"

#include <cstdlib>

// The first byte chooses the target, and whether the stack starts empty.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace jitrig;
  if (size == 0) {
    return 0;
  }
  const Abi& abi = *all_abis()[data[0] / 2 % all_abis().size()];
  const ByteView expression(data + 1, size - 1);
  BytesAtAddress memory(0, Bytes(data, data + size));
  const RegisterSet registers{.known = expression_inputs(abi, expression)};
  const auto result = evaluate_expression(abi, expression, registers, 0x1000, memory,
                                          data[0] % 2 != 0 ? std::optional(8) : std::nullopt);
  if (const auto* value = std::get_if<std::uint64_t>(&result);
      value && *value != abi.wrap(*value)) {
    std::abort();
  }
  describe_expression(abi, expression);
  return 0;
}
