// The code of a file that nothing describes, such as stripped assembly with no CFI.

#include "harness/code/code_unit.hpp"
#include "targets/target.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// Nobody can give rows to what the linker writes or pieces together.
bool is_linkers(std::string_view section) {
  return section.starts_with(".plt") || section == ".iplt" || section == ".glink" ||
         section == ".MIPS.stubs" || section == ".init" || section == ".fini";
}

} // namespace

/// Every program and library has the C runtime's stubs, with no rows. They hold a destructor, and
/// end with a constructor.
AddressRange CodeUnit::without_start_up_stubs(AddressRange gap) const {
  const auto is_inside = [&](Address address) { return gap.contains(address); };
  const auto constructor = std::ranges::find_if(constructors_, is_inside);
  if (constructor == constructors_.end() || std::ranges::none_of(destructors_, is_inside)) {
    return gap;
  }
  const std::unique_ptr<Decoder> decoder = target_of(object.abi()).decoder();
  const Address mode = object.mode_at(*constructor).value_or(object.abi().mode_mask);
  // Its forward branches stay within it.
  Address reached = gap.begin = *constructor;
  while (gap.begin < gap.end) {
    const auto instruction = decoder->decode(object.bytes_at(gap), gap.begin | mode);
    if (!instruction) {
      return {gap.end, gap.end};
    }
    gap.begin += instruction->size_with_delay_slot(object.abi());
    if (instruction->conditional && instruction->flow == Flow::jump) {
      reached = std::max(reached, object.abi().without_mode(instruction->target.value_or(0)));
    } else if (!instruction->conditional && gap.begin > reached &&
               (instruction->flow == Flow::jump || instruction->flow == Flow::ret)) {
      break;
    }
  }
  return gap;
}

std::vector<AddressRange> CodeUnit::find_gaps() {
  constructors_ = object.functions_listed_in(".init_array");
  destructors_ = object.functions_listed_in(".fini_array");
  std::vector<AddressRange> known = fde_ranges();
  for (const FunctionSymbol& function : object.functions()) {
    known.push_back(function.range);
  }
  for (const ObjectSection& section : object.sections()) {
    if (is_linkers(section.name)) {
      known.push_back(section.range);
    }
  }
  known.push_back({~Address{0}, ~Address{0}});
  std::ranges::sort(known, {}, &AddressRange::begin);
  std::vector<AddressRange> gaps;
  for (const AddressRange code : object.code_ranges()) {
    Address from = code.begin;
    for (auto next = known.begin(); from < code.end; ++next) {
      if (next->begin > from) {
        const AddressRange gap = without_start_up_stubs({from, std::min(next->begin, code.end)});
        if (gap.begin < gap.end) {
          gaps.push_back(gap);
        }
      }
      from = std::max(from, next->end);
    }
  }
  return gaps;
}

std::optional<CodeFunction> CodeUnit::gap_at(Address address) {
  if (!gaps_) {
    gaps_ = is_generated() ? std::vector<AddressRange>{} : find_gaps();
  }
  const auto gap = std::ranges::upper_bound(*gaps_, address, {}, &AddressRange::end);
  if (gap == gaps_->end() || !gap->contains(address)) {
    return std::nullopt;
  }
  return CodeFunction{.unit = shared_from_this(),
                      .name = name_by_offset(gap->begin),
                      .range = *gap,
                      .is_gap = true};
}

} // namespace jitrig
