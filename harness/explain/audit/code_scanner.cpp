#include "harness/explain/audit/code_scanner.hpp"

#include "harness/support/text.hpp"
#include "harness/unwind/instruction_set.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace jitrig {
namespace {

/// No compiler aligns a function further than this as a rule.
constexpr Address function_alignment = 16;

bool may_be_padding(const Instruction& instruction) {
  const auto changes_nothing = [](const Effect& effect) {
    return effect.kind == Effect::Kind::add_constant && effect.to == effect.from &&
           effect.value == 0;
  };
  return instruction.flow == Flow::trap ||
         (instruction.flow == Flow::next && instruction.effects_known &&
          instruction.predicates == 0 && std::ranges::all_of(instruction.effects, changes_nothing));
}

Address alignment_of(Address address) {
  return Address{1} << std::countr_zero(address | function_alignment);
}

} // namespace

struct CodeScanner::Walk {
  struct Block {
    Address start = 0;
    bool follows_call = false; ///< So it may be data, if the callee never returns.
  };

  Routine routine{};
  bool is_code = false;
  std::vector<Block> work{};
  std::vector<AddressRange> marked{};
};

CodeScanner::CodeScanner(assembly::Profiler& profiler, Memory& memory)
    : profiler_(profiler), object_(profiler.object()), abi_(object_.abi()), memory_(memory),
      data_(object_.data_in_code()),
      units_{abi_of_code_at(abi_, 0).instruction_alignment,
             abi_of_code_at(abi_, abi_.mode_mask).instruction_alignment} {}

bool CodeScanner::load(AddressRange range) {
  constexpr std::uint64_t max_from_memory = std::uint64_t{16} << 20U;
  range_ = range;
  marks_.clear();
  code_ = object_.bytes_at(range);
  if (code_.empty() && range.size() <= max_from_memory) {
    from_memory_.resize(range.size());
    code_ = memory_.read(range.begin, from_memory_) ? ByteView(from_memory_) : ByteView();
  }
  return code_.size() == range.size() && object_.byte_order() == abi_.byte_order;
}

std::optional<Instruction> CodeScanner::decode(Address address, std::uint8_t mode) const {
  return profiler_.decoder().decode(code_.subspan(address - range_.begin), address | mode);
}

bool CodeScanner::is_free(Address address) const {
  return range_.contains(address) &&
         (marks_.empty() || marks_[address - range_.begin] == Mark::free);
}

bool CodeScanner::is_zero(Address address, std::size_t size) const {
  const ByteView bytes = code_.subspan(address - range_.begin);
  return std::ranges::all_of(bytes.first(std::min(size, bytes.size())),
                             [](std::uint8_t byte) { return byte == 0; });
}

/// Past zeros, and what mapping symbols call data.
Address CodeScanner::skip_filling(Address address) const {
  const std::uint8_t unit = unit_of(abi_.mode_mask);
  while (is_free(address)) {
    const auto marked = std::ranges::upper_bound(data_, address, {}, &AddressRange::end);
    if (marked != data_.end() && marked->contains(address)) {
      address = marked->end;
    } else if (is_zero(address, unit)) {
      address += unit;
    } else {
      break;
    }
  }
  return std::min(address, range_.end);
}

/// Many real instructions change no register that a decoder lists. So those that change none are
/// padding only up to the end of the free bytes, or to the best aligned place among them.
Address CodeScanner::skip_padding(Address address, std::uint8_t mode) const {
  constexpr unsigned max_look_ahead = 64;
  address = skip_filling(address);
  Address best = address;
  for (unsigned count = 0; count < max_look_ahead && is_free(address); ++count) {
    const std::optional<Instruction> instruction = decode(address, mode);
    if (!instruction || !may_be_padding(*instruction)) {
      return best;
    }
    address = skip_filling(address + instruction->size);
    if (instruction->flow == Flow::trap || alignment_of(address) > alignment_of(best)) {
      best = address;
    }
  }
  return is_free(address) ? best : address;
}

std::uint64_t CodeScanner::count_instructions(AddressRange range, std::uint8_t mode) {
  // A broken FDE may claim gigabytes.
  if (object_.is_from_toolchain()) {
    const ObjectSection* section = object_.section_at(range.begin);
    range.end = section != nullptr ? std::min(range.end, section->range.end) : range.begin;
  }
  if (!load(range)) {
    return range.size() / 4;
  }
  const std::uint8_t unit = unit_of(mode);
  std::uint64_t count = 0;
  for (Address address = skip_padding(range.begin, mode); address < range.end; ++count) {
    const std::optional<Instruction> instruction = decode(address, mode);
    const bool ends_block =
        instruction && instruction->flow != Flow::next && !instruction->conditional;
    address += instruction ? instruction->size : unit;
    address = ends_block ? skip_padding(address, mode) : skip_filling(address);
  }
  return count;
}

void CodeScanner::unmark(Walk& walk, std::size_t kept) {
  for (; walk.marked.size() > kept; walk.marked.pop_back()) {
    const AddressRange range = walk.marked.back();
    std::ranges::fill(std::span(marks_).subspan(range.begin - range_.begin, range.size()),
                      Mark::free);
  }
}

/// False if it cannot be code.
bool CodeScanner::follow_block(Walk& walk, Address address) {
  // A longer jump is a tail call.
  constexpr Address max_branch = 0x4000;
  Routine& routine = walk.routine;
  for (unsigned predicated = 0; is_free(address);) {
    const bool is_filling =
        !abi_.has_delay_slots && is_zero(address, std::max<std::size_t>(2, unit_of(routine.mode)));
    const std::optional<Instruction> instruction =
        steps_left_ == 0 || is_filling ? std::nullopt : decode(address, routine.mode);
    if (!instruction) {
      return false;
    }
    --steps_left_;
    const Address end = address + instruction->size_with_delay_slot(abi_);
    const Address target = abi_.without_mode(instruction->target.value_or(address));
    const bool is_conditional = instruction->conditional || predicated != 0;
    // Until they are relocated, branches seem to lead anywhere.
    const bool is_astray =
        !object_.is_relocatable() && object_.is_from_toolchain() && !object_.has_code_at(target);
    // Some decoders call any word that they do not know an instruction.
    const bool is_exotic =
        !instruction->effects_known && !is_conditional &&
        (instruction->flow != Flow::next || (address == routine.range.begin && !walk.is_code));
    if (end > range_.end || !is_free(end - 1) || is_astray || is_exotic) {
      return false;
    }
    const std::span marks = std::span(marks_).subspan(address - range_.begin, end - address);
    std::ranges::fill(marks, Mark::inside_instruction);
    marks.front() = Mark::starts_instruction;
    if (instruction->delay_slot != DelaySlot::none) {
      marks[instruction->size] = Mark::starts_instruction;
      ++routine.instructions;
    }
    walk.marked.push_back({address, end});
    ++routine.instructions;
    routine.range.end = std::max(routine.range.end, end);
    routine.returns |= instruction->flow == Flow::ret;
    routine.shape.add(abi_, *instruction);
    // A linker's veneers start with a jump over them, to a function that is a routine of its own.
    const bool is_lone_jump = address == routine.range.begin && !is_conditional;
    if (instruction->flow == Flow::jump && !is_lone_jump && range_.contains(target) &&
        target >= routine.range.begin && target < address + max_branch) {
      walk.work.push_back({target});
    }
    if (instruction->flow == Flow::call) {
      routine.first_call = std::min(address, routine.first_call.value_or(address));
    }
    if (instruction->flow == Flow::call || instruction->flow == Flow::system_call) {
      walk.work.push_back({end, true});
      return true;
    }
    if (instruction->flow != Flow::next && !is_conditional) {
      return true;
    }
    predicated = predicated != 0 ? predicated - 1 : instruction->predicates;
    address = end;
  }
  return range_.contains(address) && marks_[address - range_.begin] == Mark::starts_instruction;
}

bool CodeScanner::follow(Walk& walk, Address start, std::uint8_t mode, bool is_code) {
  walk = {
      .routine = {.range = {start, start}, .mode = mode}, .is_code = is_code, .work = {{start}}};
  while (!walk.work.empty()) {
    const Walk::Block block = walk.work.back();
    walk.work.pop_back();
    const Routine before = walk.routine;
    const std::size_t marked = walk.marked.size();
    const std::size_t waiting = walk.work.size();
    if (follow_block(walk, block.start)) {
      continue;
    }
    if (block.follows_call) {
      unmark(walk, marked);
      walk.work.resize(waiting);
      walk.routine = before;
    } else if (!is_code || walk.marked.empty()) {
      unmark(walk, 0);
      return false;
    }
  }
  Routine& routine = walk.routine;
  if (!is_code && routine.returns) {
    const ByteView code = code_.subspan(start - range_.begin, routine.range.size());
    routine.returns_intact = code.size() <= assembly::max_function_size &&
                             profiler_
                                 .profile({.range = routine.range, .mode = mode}, code, &memory_,
                                          {}, assembly::Doubt::assumed_paths)
                                 .returns_intact();
  }
  return true;
}

/// Where nothing says which instruction set it is in, the other is taken if only that one returns.
std::optional<Routine> CodeScanner::find_routine(Address start, std::uint8_t mode, bool is_code) {
  const auto other = static_cast<std::uint8_t>(mode ^ abi_.mode_mask);
  const bool may_be_other = other != mode && !object_.mode_at(start) && start % unit_of(other) == 0;
  const bool is_aligned = start % unit_of(mode) == 0;
  Walk walk;
  const bool is_found = is_aligned && follow(walk, start, mode, is_code);
  if (!may_be_other || (is_found && walk.routine.returns_intact)) {
    return is_found ? std::optional(walk.routine) : std::nullopt;
  }
  unmark(walk, 0);
  if (follow(walk, start, other, is_code) && walk.routine.returns_intact) {
    return walk.routine;
  }
  unmark(walk, 0);
  return is_found && follow(walk, start, mode, is_code) ? std::optional(walk.routine)
                                                        : std::nullopt;
}

Scan CodeScanner::scan(AddressRange range, bool is_code) {
  if (!load(range)) {
    return {.doubtful = range.size() / 4};
  }
  marks_.assign(range.size(), Mark::free);
  // Enough for any real code, though each start in it may be tried three times.
  steps_left_ = 1024 + 8 * range.size();
  // Data that could start anywhere is followed by code that is aligned.
  const Address stride = abi_.instruction_alignment == 1 ? function_alignment : 4;
  Scan found;
  std::uint8_t mode = abi_.mode_mask;
  bool follows_data = false;
  for (Address address = range.begin; address < range.end;) {
    if (!is_free(address)) {
      ++address;
      continue;
    }
    mode = object_.mode_at(address).value_or(mode);
    address = is_code && address == range.begin ? address : skip_padding(address, mode);
    if (!is_free(address)) {
      continue;
    }
    if (std::optional<Routine> routine = find_routine(address, mode, is_code)) {
      routine->follows_data = std::exchange(follows_data, false);
      mode = routine->mode;
      found.routines.push_back(*routine);
    } else {
      const Address next = std::min(range.end, address - address % stride + stride);
      found.doubtful += (next - address + 3) / 4;
      follows_data = true;
      address = next;
    }
  }
  return found;
}

std::vector<ListingLine> CodeScanner::list(AddressRange range, std::uint8_t mode,
                                           Address function_start) {
  constexpr std::size_t listed = 5;
  std::vector<ListingLine> lines;
  const bool is_loaded = load(range);
  for (Address address = range.begin; is_loaded && address < range.end && lines.size() < listed;) {
    const std::optional<Instruction> instruction = decode(address, mode);
    if (!instruction) {
      break;
    }
    const ByteView bytes = code_.subspan(address - range.begin, instruction->size);
    lines.push_back({.offset = address - function_start,
                     .bytes = to_hex(bytes),
                     .text = profiler_.decoder().disassemble(bytes, address | mode).value_or(""),
                     .wrong = true});
    address += bytes.size();
  }
  return lines;
}

} // namespace jitrig
