#include "targets/abi.hpp"

#include <algorithm>
#include <cctype>

namespace jitrig {

// Each family defines this in its folder's abi.cpp.
#define JITRIG_FAMILY(family)                                                                      \
  namespace family {                                                                               \
  std::span<const Abi> abis();                                                                     \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY

namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

template <typename Named> bool answers_to(const Named& named, const std::string& spelling) {
  return named.name == spelling ||
         std::find(named.aliases.begin(), named.aliases.end(), spelling) != named.aliases.end();
}

} // namespace

Slot Abi::search_for_slot(DwarfRegister dwarf) const {
  const auto found = std::ranges::find(registers, dwarf, &Register::dwarf);
  return found == registers.end() ? no_slot : static_cast<Slot>(found - registers.begin());
}

std::optional<int> Abi::high_word_offset(DwarfRegister dwarf) const {
  const Slot slot = slot_of(dwarf);
  if (slot == no_slot || registers[slot].kind != RegisterClass::floating ||
      registers[slot].size != 4) {
    return std::nullopt;
  }
  return byte_order == ByteOrder::big ? -4 : 4;
}

const OtherRegister* Abi::find_other_register(DwarfRegister dwarf) const {
  const auto found = std::ranges::find(other_registers, dwarf, &OtherRegister::dwarf);
  return found == other_registers.end() ? nullptr : &*found;
}

std::optional<DwarfRegister> Abi::find_register(std::string_view spelling) const {
  if (spelling.starts_with('%') || spelling.starts_with('$')) {
    spelling.remove_prefix(1);
  }
  const std::string lower = lower_case(spelling);
  for (const Register& reg : registers) {
    if (answers_to(reg, lower)) {
      return reg.dwarf;
    }
  }
  const auto other = std::ranges::find(other_registers, lower, &OtherRegister::name);
  return other == other_registers.end() ? std::nullopt : std::optional(other->dwarf);
}

std::string Abi::register_name(DwarfRegister dwarf) const {
  if (const Slot slot = slot_of(dwarf); slot != no_slot) {
    return registers[slot].name;
  }
  const OtherRegister* other = find_other_register(dwarf);
  return other != nullptr ? other->name : 'r' + std::to_string(dwarf);
}

SlotMask Abi::callee_saved_slots() const {
  SlotMask mask = 0;
  for (std::size_t slot = 0; slot < registers.size(); ++slot) {
    mask |= registers[slot].callee_saved ? slot_bit(static_cast<Slot>(slot)) : 0;
  }
  return mask;
}

std::vector<FrameEvent> Abi::entry_events() const {
  std::vector<FrameEvent> events{
      {.kind = FrameEvent::Kind::def_cfa, .reg = stack_pointer, .value = entry_cfa_offset()}};
  if (!link_register) {
    events.push_back(
        {.kind = FrameEvent::Kind::offset, .reg = return_column, .value = -pushed_by_call()});
  }
  return events;
}

std::span<const Abi* const> all_abis() {
  static const std::vector<const Abi*> abis = [] {
    std::vector<const Abi*> list;
#define JITRIG_FAMILY(family)                                                                      \
  for (const Abi& abi : family::abis()) {                                                          \
    list.push_back(&abi);                                                                          \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY
    return list;
  }();
  return abis;
}

const Abi* find_abi(std::string_view spelling) {
  // A JIT names its target for each object that it emits.
  for (const Abi* abi : all_abis()) {
    if (abi->name == spelling) {
      return abi;
    }
  }
  const std::string whole = lower_case(spelling);
  const std::string first_field = whole.substr(0, whole.find('-'));
  for (const std::string& candidate : {whole, first_field}) {
    for (const Abi* abi : all_abis()) {
      if (answers_to(*abi, candidate)) {
        return abi;
      }
    }
  }
  return nullptr;
}

const Abi* find_abi(std::uint16_t machine, std::uint8_t address_size, ByteOrder order,
                    Address entry) {
  for (const Abi* abi : all_abis()) {
    if (abi->elf_machine == machine && abi->address_size == address_size &&
        abi->byte_order == order && (entry & abi->mode_mask) == abi->mode_bits) {
      return abi;
    }
  }
  return nullptr;
}

} // namespace jitrig
