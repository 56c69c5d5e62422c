#include "targets/arm/analysis.hpp"
#include "targets/arm/family.hpp"
#include "targets/capstone.hpp"

#include <bit>

namespace jitrig::arm {
namespace {

class ArmDecoder final : public Decoder {
public:
  explicit ArmDecoder(const Abi& abi) : abi_(abi) {}

  std::optional<Instruction> decode(ByteView code, Address address) override {
    constexpr std::uint8_t first_wide_byte = 0xe8;
    const bool thumb = address % 2 == 1;
    const std::size_t size = thumb && code.size() >= 2 && code[1] < first_wide_byte ? 2 : 4;
    if (code.size() < size) {
      return std::nullopt;
    }
    const auto word =
        static_cast<std::uint32_t>(load_unsigned(code.first(size), ByteOrder::little));
    if (!thumb) {
      return analyse_a32(abi_, word, address);
    }
    return size == 2 ? analyse_t16(abi_, word, address)
                     : analyse_t32(abi_, std::rotl(word, 16), address);
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    if (address % 2 == 0) {
      return a32_.text(code, address);
    }
    std::optional<std::string> text = t32_.text(code, abi_.without_mode(address));
    if (text && text->starts_with("it")) {
      // Capstone would add the condition to whatever it is given next, so use the block up.
      constexpr std::array<std::uint8_t, 2> move{0x00, 0x46};
      for (int i = 0; i < 4; ++i) {
        t32_.decode(move, 0);
      }
    }
    return text;
  }

private:
  const Abi& abi_;
  Capstone a32_{CS_ARCH_ARM, CS_MODE_ARM};
  Capstone t32_{CS_ARCH_ARM, CS_MODE_THUMB};
};

} // namespace

std::unique_ptr<Decoder> make_decoder(const Abi& abi) { return std::make_unique<ArmDecoder>(abi); }

} // namespace jitrig::arm
