#include "harness/explain/lint/code_reader.hpp"

#include <algorithm>

namespace jitrig {
namespace {

bool falls_through(const Instruction& instruction) {
  return instruction.conditional || instruction.flow == Flow::next ||
         instruction.flow == Flow::call || instruction.flow == Flow::system_call;
}

} // namespace

std::uint8_t instruction_unit(const ObjectFile& object, Address address) {
  const Abi& abi = object.abi();
  const Address mode = object.mode_at(address).value_or(abi.mode_mask);
  return find_abi(abi.elf_machine, abi.address_size, abi.byte_order, mode)->instruction_alignment;
}

CodeReader::CodeReader(const Linter& linter, AddressRange range, std::uint64_t& budget)
    : linter_(linter), range_(range), budget_(budget) {}

bool CodeReader::load() {
  if (loaded_) {
    return *loaded_;
  }
  const ObjectFile& object = linter_.object();
  const std::optional<std::uint8_t> mode = object.mode_at(range_.begin);
  is_over_budget_ = range_.size() > budget_;
  if (mode && !is_over_budget_ && object.byte_order() == object.abi().byte_order) {
    mode_ = *mode;
    budget_ -= range_.size();
    code_ = object.bytes_at(range_);
    if (Memory* memory = linter_.options().code; memory != nullptr && code_.empty()) {
      from_memory_.resize(range_.size());
      code_ = memory->read(range_.begin, from_memory_) ? ByteView(from_memory_) : ByteView{};
    }
  }
  loaded_ = code_.size() == range_.size();
  return *loaded_;
}

std::optional<Instruction> CodeReader::decode(Address address) {
  const ObjectFile& object = linter_.object();
  const std::vector<AddressRange>& data = object.data_in_code();
  const auto next_data = std::ranges::upper_bound(data, address, {}, &AddressRange::end);
  if (next_data != data.end() && next_data->contains(address)) {
    return std::nullopt;
  }
  return linter_.decoder().decode(code_.subspan(address - range_.begin),
                                  address | object.mapped_mode_at(address).value_or(mode_));
}

std::vector<Address> CodeReader::inside_instructions(const std::vector<Address>& starts) {
  // Until they are relocated, branches to other sections seem to lead anywhere.
  const bool trusts_branches = !from_memory_.empty() || !linter_.object().is_relocatable();
  std::set<Address> targets;
  std::vector<Address> inside;
  auto next_start = starts.begin();
  for (Address address = range_.begin; next_start != starts.end();) {
    const std::optional<Instruction> instruction = decode(address);
    const Address end = address + (instruction ? instruction->size : 1);
    for (; next_start != starts.end() && *next_start < end; ++next_start) {
      // x86 code may branch past a prefix.
      if (*next_start > address && !targets.contains(*next_start)) {
        inside.push_back(*next_start);
      }
    }
    if (instruction && instruction->flow == Flow::jump && instruction->target &&
        (trusts_branches || instruction->size <= 2)) {
      targets.insert(linter_.abi().without_mode(*instruction->target));
    }
    address = end;
    if (next_start != starts.end() && !(instruction && falls_through(*instruction))) {
      const auto target = targets.lower_bound(end);
      address = target != targets.end() ? std::min(*target, *next_start) : *next_start;
    }
  }
  return inside;
}

std::vector<Address> CodeReader::misaligned_or_inside(const std::vector<Address>& starts,
                                                      bool may_read) {
  constexpr std::uint8_t fixed_size = 4;
  const std::uint8_t unit = instruction_unit(linter_.object(), range_.begin);
  std::vector<Address> misaligned;
  std::ranges::copy_if(starts, std::back_inserter(misaligned),
                       [&](Address start) { return start % unit != 0; });
  return misaligned.empty() && unit < fixed_size && may_read && load() ? inside_instructions(starts)
                                                                       : misaligned;
}

bool CodeReader::follows_prefix(Address address) {
  const std::optional<Instruction> rest = loaded_ == true ? decode(address) : std::nullopt;
  const std::optional<Instruction> whole = rest ? decode(address - 1) : std::nullopt;
  return whole && whole->size == rest->size + 1;
}

bool CodeReader::may_have_slot(DwarfRegister reg) {
  constexpr Slot any_slot = max_slots;
  if (!with_slots_) {
    with_slots_.emplace();
    const Abi& abi = linter_.abi();
    const SlotMask frame_bases =
        slot_bit(abi.slot_of(abi.stack_pointer)) | slot_bit(abi.slot_of(abi.frame_pointer));
    const std::uint8_t unit = instruction_unit(linter_.object(), range_.begin);
    for (Address address = range_.begin; address < range_.end;) {
      const std::optional<Instruction> instruction = decode(address);
      address +=
          std::min<std::uint64_t>(instruction ? instruction->size : unit, range_.end - address);
      if (!instruction) {
        continue;
      }
      if (!instruction->effects_known) {
        with_slots_->insert(any_slot);
      }
      for (const Effect& effect : instruction->effects) {
        if (effect.kind == Effect::Kind::store) {
          with_slots_->insert(effect.from);
        } else if (effect.kind == Effect::Kind::load && effect.to != no_slot &&
                   (frame_bases & slot_bit(effect.base)) != 0) {
          with_slots_->insert(effect.to);
        }
      }
    }
  }
  return with_slots_->contains(any_slot) || with_slots_->contains(linter_.abi().slot_of(reg));
}

} // namespace jitrig
