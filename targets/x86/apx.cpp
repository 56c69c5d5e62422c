#include "targets/x86/apx.hpp"

#include "targets/x86/length.hpp"

#include <algorithm>
#include <array>

namespace jitrig::x86 {
namespace {

using ApxKind = ApxInstruction::Kind;

constexpr std::uint8_t rex2_prefix = 0xd5;
constexpr std::uint8_t evex_prefix = 0x62;

/// What either prefix adds to the fields R, X and B, in that order from bit 2 down, as in REX.
struct Extension {
  bool is_wide = false;
  unsigned third_bits = 0;
  unsigned fourth_bits = 0;
};

/// `opcode` has its escape byte, if any. `operands` start at the ModRM byte.
ApxInstruction rewrite(Bytes prefixes, Extension extension, const Bytes& opcode, ByteView operands,
                       std::size_t operands_at) {
  const std::size_t rex_at = prefixes.size();
  ApxInstruction apx{.kind = ApxKind::like_older, .older = std::move(prefixes)};
  apx.older.push_back(static_cast<std::uint8_t>(0x40U | (extension.is_wide ? 8U : 0U) |
                                                extension.third_bits | extension.fourth_bits));
  apx.older.insert(apx.older.end(), opcode.begin(), opcode.end());
  apx.excess = static_cast<std::ptrdiff_t>(operands_at) - std::ssize(apx.older);
  apx.older.insert(apx.older.end(), operands.begin(), operands.end());
  for (const unsigned field : {4U, 2U, 1U}) {
    if ((extension.fourth_bits & field) != 0) {
      Bytes variant = apx.older;
      variant[rex_at] ^= field;
      apx.new_registers.push_back(
          {(extension.third_bits & field) != 0 ? 24U : 16U, std::move(variant)});
    }
  }
  return apx;
}

ApxInstruction read_rex2(ByteView code, std::size_t at) {
  constexpr std::size_t far_jump_size = 11;
  const unsigned payload = code[at + 1];
  const std::uint8_t opcode = code[at + 2];
  const bool is_escaped = (payload & 0x80U) != 0;
  if (!is_escaped && opcode == 0xa1) {
    return {.kind = ApxKind::far_jump, .size = at + far_jump_size};
  }
  return rewrite({code.begin(), code.begin() + static_cast<std::ptrdiff_t>(at)},
                 {(payload & 8U) != 0, payload & 7U, payload >> 4U & 7U},
                 is_escaped ? Bytes{0x0f, opcode} : Bytes{opcode}, code.subspan(at + 3), at + 3);
}

bool is_one_of(std::uint8_t byte, std::initializer_list<std::uint8_t> bytes) {
  return std::ranges::find(bytes, byte) != bytes.end();
}

/// That of the older instruction which writes the same operands; empty where there is none.
Bytes older_opcode(std::uint8_t opcode, bool sets_byte) {
  if (opcode >> 4U == 4) {
    return sets_byte ? Bytes{0x0f, static_cast<std::uint8_t>(opcode + 0x50)} : Bytes{};
  }
  if (opcode == 0x24 || opcode == 0x2c) { // shld, shrd
    return {0x0f, static_cast<std::uint8_t>(opcode + 0x80)};
  }
  if (is_one_of(opcode, {0xa5, 0xad, 0xaf})) {
    return {0x0f, opcode};
  }
  const bool is_same = (opcode < 0x40 && opcode % 8 < 4) ||
                       is_one_of(opcode, {0x69, 0x6b, 0x80, 0x81, 0x83, 0x84, 0x85, 0xc0, 0xc1,
                                          0xd0, 0xd1, 0xd2, 0xd3, 0xf6, 0xf7, 0xfe, 0xff});
  return is_same ? Bytes{opcode} : Bytes{};
}

std::size_t immediate_size(std::uint8_t opcode, unsigned modrm, bool is_narrow) {
  const bool is_test = bit_field(modrm, 3, 3) < 2;
  if (opcode == 0x69 || opcode == 0x81 || (opcode == 0xf7 && is_test)) {
    return is_narrow ? 2 : 4;
  }
  return is_one_of(opcode, {0x24, 0x2c, 0x6b, 0x80, 0x83, 0xc0, 0xc1}) ||
                 (opcode == 0xf6 && is_test)
             ? 1
             : 0;
}

ApxInstruction read_integer_evex(ByteView code, std::size_t at) {
  // Most of the bits that name registers are inverted.
  const unsigned first = code[at + 1] ^ 0xf0U;
  const unsigned second = code[at + 2] ^ 0x7cU;
  const unsigned third = code[at + 3] ^ 0x08U;
  const std::uint8_t opcode = code[at + 4];
  const std::uint8_t modrm = code[at + 5];
  const Extension extension{(second & 0x80U) != 0, first >> 5U,
                            (first >> 2U & 4U) | (second >> 1U & 2U) | (first >> 3U & 1U)};
  const bool is_narrow = (second & 3U) == 1 && !extension.is_wide;
  const bool sets_byte = opcode >> 4U == 4 && (second & 3U) == 3;
  ApxInstruction apx{
      .size = at + 5 + size_of_modrm(modrm, at + 6 < code.size() ? code[at + 6] : 0, false) +
              immediate_size(opcode, modrm, is_narrow),
      .first = (second >> 3U & 15U) | (third & 8U) << 1U,
      .second = modrm % 8U | (extension.third_bits & 1U) << 3U | (extension.fourth_bits & 1U) << 4U,
      .has_hint = extension.is_wide};
  // On a multiplication by a constant and on setcc, that bit asks for the upper bits to be cleared.
  if ((third & 0x10U) != 0 && opcode != 0x69 && opcode != 0x6b && !sets_byte) {
    apx.kind = opcode == 0xff && modrm >> 3U == 0x1e   ? ApxKind::push_pair
               : opcode == 0x8f && modrm >> 3U == 0x18 ? ApxKind::pop_pair
                                                       : ApxKind::writes_first;
    return apx;
  }
  const Bytes older = older_opcode(opcode, sets_byte);
  Bytes prefixes(code.begin(), code.begin() + static_cast<std::ptrdiff_t>(at));
  if (is_narrow) {
    prefixes.push_back(0x66);
  }
  return older.empty() ? apx : rewrite(prefixes, extension, older, code.subspan(at + 5), at + 5);
}

} // namespace

std::optional<ApxInstruction> read_apx(ByteView code) {
  constexpr std::size_t longest = 15;
  code = code.first(std::min(code.size(), longest));
  const auto at =
      static_cast<std::size_t>(std::ranges::find_if_not(code, is_legacy_prefix) - code.begin());
  if (at + 3 <= code.size() && code[at] == rex2_prefix) {
    return read_rex2(code, at);
  }
  if (at + 6 <= code.size() && code[at] == evex_prefix && code[at + 1] % 8 == 4) {
    return read_integer_evex(code, at);
  }
  return std::nullopt;
}

} // namespace jitrig::x86
