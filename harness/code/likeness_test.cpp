#include "harness/code/likeness.hpp"
#include "targets/target.hpp"
#include "testing/catch.hpp"

namespace jitrig {

TEST_CASE("code is the same while what ran does the same to the frame") {
  const Target& target = *find_target("x86_64");
  const std::unique_ptr<Decoder> decoder = target.decoder();
  // sub rsp, 8; call +0; add rsp, 8; ret; and two bytes that never ran
  const Bytes code{0x48, 0x83, 0xec, 8, 0xe8, 0, 0, 0, 0, 0x48, 0x83, 0xc4, 8, 0xc3, 0xcc, 0xcc};
  const Bytes sizes{4, 0, 0, 0, 5, 0, 0, 0, 0, 4, 0, 0, 0, 1, 0, 0};
  const auto after = [&](std::size_t offset, const Bytes& bytes) {
    Bytes now = code;
    std::ranges::copy(bytes, now.begin() + static_cast<std::ptrdiff_t>(offset));
    return compare_code(*decoder, chain_registers(target.abi), {0x1000, code, sizes}, now);
  };
  CHECK(after(0, {}) == Likeness::identical);
  CHECK(after(5, {1, 2, 3, 4}) == Likeness::patched);
  CHECK(after(4, {0x0f, 0x1f, 0x44, 0, 0}) == Likeness::patched); // The call becomes a nop.
  CHECK(after(14, {0x55, 0x55}) == Likeness::patched);
  CHECK(after(3, {24}) == Likeness::edited);
  CHECK(after(0, {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3}) == Likeness::other);
}

} // namespace jitrig
