#include "targets/x86/length.hpp"

#include <algorithm>
#include <array>

namespace jitrig::x86 {
namespace {

constexpr std::size_t longest_instruction = 15;

/// Where an opcode is, and in which map: 1 for 0F, 2 for 0F 38, 3 for 0F 3A.
struct OpcodePlace {
  std::size_t at = 0;
  unsigned map = 0;
};

bool is_among(std::uint8_t byte, std::initializer_list<std::uint8_t> bytes) {
  return std::ranges::find(bytes, byte) != bytes.end();
}

std::optional<OpcodePlace> find_opcode(ByteView code, std::size_t at, bool is_64) {
  const std::uint8_t next = code[at + 1];
  if (code[at] == 0x0f) {
    if (next == 0x38 || next == 0x3a) {
      return OpcodePlace{at + 2, next == 0x38 ? 2U : 3U};
    }
    const bool hint = next >= 0x18 && next <= 0x1f;
    const bool growing = hint || is_among(next, {0x01, 0x0d, 0xae, 0xc7});
    return growing ? std::optional(OpcodePlace{at + 1, 1}) : std::nullopt;
  }
  if (!is_64 && next < 0xc0) {
    return std::nullopt; // lds, les or bound
  }
  switch (code[at]) {
  case 0xc5:
    return OpcodePlace{at + 2, 1};
  case 0xc4:
    return OpcodePlace{at + 3, next % 32U};
  case 0x62:
    return OpcodePlace{at + 4, next % 8U};
  default:
    return std::nullopt;
  }
}

} // namespace

std::size_t size_of_modrm(std::uint8_t modrm, std::uint8_t sib, bool addresses_16) {
  const unsigned mod = modrm / 64U;
  const unsigned rm = modrm % 8U;
  if (mod == 3) {
    return 1;
  }
  if (addresses_16) {
    return 1 + (mod == 0 && rm == 6 ? 2 : mod);
  }
  const std::size_t size = rm == 4 ? 2 : 1;
  const bool no_base = mod == 0 && (rm == 4 ? sib % 8U : rm) == 5;
  return size + (mod == 2 || no_base ? 4 : mod);
}

bool is_legacy_prefix(std::uint8_t byte) {
  return is_among(byte, {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3});
}

std::optional<std::size_t> size_of_extension(ByteView code, bool is_64) {
  // With padding, nothing below needs a bounds check.
  std::array<std::uint8_t, 2 * longest_instruction> bytes{};
  const std::size_t available = std::min(code.size(), longest_instruction);
  std::copy_n(code.begin(), available, bytes.begin());

  std::size_t at = 0;
  bool addresses_16 = false;
  while (is_legacy_prefix(bytes[at]) || (is_64 && bytes[at] / 16 == 4)) {
    addresses_16 = addresses_16 || (!is_64 && bytes[at] == 0x67);
    ++at;
  }
  const std::optional<OpcodePlace> place = find_opcode(bytes, at, is_64);
  if (!place || place->map == 0 || place->map == 4 || place->map > 6) {
    return std::nullopt;
  }
  const std::uint8_t opcode = bytes[place->at];
  std::size_t size = place->at + 1;
  if (place->map != 1 || opcode != 0x77) { // vzeroupper has no operand.
    size += size_of_modrm(bytes[size], bytes[size + 1], addresses_16);
  }
  if (place->map == 3 ||
      (place->map == 1 && is_among(opcode, {0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6}))) {
    ++size;
  }
  return size <= available ? std::optional(size) : std::nullopt;
}

bool is_evex(ByteView code, bool is_64) {
  const auto first = std::ranges::find_if_not(code, [](std::uint8_t byte) {
    return is_among(byte, {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x67});
  });
  return code.end() - first > 1 && *first == 0x62 && (is_64 || first[1] >= 0xc0);
}

bool may_name_stack_pointer(ByteView code, bool is_64) {
  unsigned rex = 0;
  for (; !code.empty(); code = code.subspan(1)) {
    if (is_64 && code[0] >> 4U == 4) {
      rex = code[0];
    } else if (!is_legacy_prefix(code[0])) {
      break;
    }
  }
  if (code.size() < 2) {
    return code.empty() || code[0] == 0x5c || code[0] == 0x94; // pop and xchg
  }
  const bool is_escaped = code[0] == 0x0f;
  if (code[0] == 0xc4 || code[0] == 0xc5 || (is_escaped && (code.size() < 3 || code[1] == 0x3a))) {
    // Of these, only a move from a vector register could; it has its operands last but for a byte.
    return (code.back() & 0xc7U) == 0xc4 || (code[code.size() - 2] & 0xc7U) == 0xc4;
  }
  const unsigned operands = code[is_escaped ? 2 : 1];
  // In these groups the middle field is part of the opcode, and the other operand a constant.
  const bool is_with_constant = code[0] == 0x81 || code[0] == 0x83 || code[0] == 0xc1;
  return !is_with_constant && (((operands >> 3U & 7U) == 4 && (rex & 4U) == 0) ||
                               ((operands & 0xc7U) == 0xc4 && (rex & 1U) == 0));
}

} // namespace jitrig::x86
