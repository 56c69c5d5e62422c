#include "harness/unwind/assembly/profiler.hpp"

#include "harness/unwind/cfi/row_bookmarks.hpp"
#include "harness/unwind/instruction_set.hpp"

#include <algorithm>

namespace jitrig::assembly {
namespace {

/// How far into a callee its first return is looked for.
constexpr std::uint64_t max_callee_scan = 4096;

} // namespace

bool is_row_of_a_call(const Abi& abi, const Row& row) {
  const auto is_on_entry = [&](const RegisterRule& rule) {
    return rule.kind == RegisterRule::Kind::same_value ||
           (rule.reg == row.return_column && !abi.link_register &&
            rule.kind == RegisterRule::Kind::offset && rule.value == -abi.pushed_by_call());
  };
  // A CIE may have rules for scratch registers, and for the stack pointer.
  const auto is_harmless = [&](const RegisterRule& rule) {
    return is_on_entry(rule) || (rule.reg != row.return_column &&
                                 (abi.callee_saved_slots() & slot_bit(abi.slot_of(rule.reg))) == 0);
  };
  return row.cfa == CfaRule{abi.stack_pointer, abi.entry_cfa_offset()} && !row.signal_frame &&
         std::ranges::all_of(row.rules, is_harmless);
}

const Row* row_holding(const std::vector<Row>& rows, Address address) {
  const auto row =
      std::ranges::upper_bound(rows, address, {}, [](const Row& each) { return each.range.end; });
  return row != rows.end() && row->range.contains(address) ? &*row : nullptr;
}

Profiler::Profiler(const ObjectFile& object)
    : object_(object), decoder_(&decoder_for(object)),
      bookmarks_(std::make_shared<RowBookmarks>()) {}

std::optional<FunctionSymbol> Profiler::function_at(Address address) const {
  if (const FunctionSymbol* symbol = object_.function_at(address)) {
    return *symbol;
  }
  const Fde* fde = object_.cfi().find(address);
  const std::optional<std::uint8_t> mode =
      object_.abi().mode_mask == 0 ? 0 : object_.mode_at(address);
  if (fde == nullptr || !mode) {
    return std::nullopt;
  }
  return FunctionSymbol{.range = fde->range, .mode = *mode};
}

std::vector<FunctionSymbol> Profiler::functions() const {
  std::vector<FunctionSymbol> list = object_.functions();
  for (const AddressRange range : object_.fde_ranges()) {
    if (const auto function = function_at(range.begin); function && function->name.empty()) {
      list.push_back(*function);
    }
  }
  const auto start = [](const FunctionSymbol& function) { return function.range.begin; };
  std::ranges::stable_sort(list, {}, start);
  list.erase(std::ranges::unique(list, {}, start).begin(), list.end());
  return list;
}

bool Profiler::is_program_entry(const FunctionSymbol& function) const {
  // A debug object's entry point may well be an ordinary function, so the name must agree.
  const bool at_entry = object_.abi().without_mode(object_.entry()) == function.range.begin;
  return function.name == "_start" || function.name == "__start" ||
         (at_entry && function.name.empty());
}

Bytes Profiler::code_of(AddressRange range, Memory* memory) const {
  if (range.size() > max_function_size) {
    return {};
  }
  if (Bytes code(range.size()); memory != nullptr && memory->read(range.begin, code)) {
    return code;
  }
  const ByteView held = object_.bytes_at(range);
  return held.size() == range.size() ? Bytes(held.begin(), held.end()) : Bytes();
}

std::vector<Row> Profiler::declared_rows(AddressRange range) const {
  std::vector<Row> rows;
  const Fde* fde = object_.cfi().find(range.begin);
  if (fde == nullptr) {
    return rows;
  }
  try {
    for (RowBuilder builder = bookmarks_->resume_before(*fde, range.begin);
         builder.next() && builder.row().range.begin < range.end;) {
      if (builder.has_cfa() && builder.row().range.overlaps(range)) {
        rows.push_back(builder.row());
      }
    }
  } catch (const MalformedData&) { // The object's own checks report it.
    return rows;
  }
  return rows;
}

/// Bytes cannot show that code is entered by a jump, so the object may say so. That only ever
/// withholds a profile.
std::string Profiler::why_not_called(const FunctionSymbol& function, Offset first_work) const {
  if (function.name.ends_with(".cold") || function.name.find(".cold.") != std::string_view::npos) {
    return "it is a part of another function, and is entered by a jump";
  }
  if (is_program_entry(function)) {
    return "the program starts there, with no caller";
  }
  // GCC starts a part with a nop where a landing pad would come first.
  const Address start = function.range.begin;
  const std::vector<Row> first = declared_rows({start, start + first_work + 1});
  if (!first.empty() &&
      (!is_row_of_a_call(object_.abi(), first.front()) || first.back().cfa != first.front().cfa)) {
    return "its table says that it is not entered by a call, and no return of its own says "
           "otherwise";
  }
  return {};
}

/// Where calls push, a return may pop arguments too. All of a function's returns pop the same.
std::int64_t Profiler::popped_by(Address callee, Memory* memory) {
  const auto [known, is_new] = popped_.try_emplace(callee);
  const std::optional<FunctionSymbol> function = is_new ? function_at(callee) : std::nullopt;
  if (!function || function->range.begin != callee) {
    return known->second;
  }
  const Bytes code =
      code_of({callee, callee + std::min(function->range.size(), max_callee_scan)}, memory);
  if (!decoder().may_pop_arguments(code)) {
    return 0;
  }
  for (std::size_t offset = 0; offset < code.size();) {
    const auto instruction = decoder().decode(ByteView(code).subspan(offset), callee + offset);
    if (!instruction) {
      break;
    }
    if (instruction->flow == Flow::ret) {
      FrameState state(object_.abi());
      state.execute(*instruction, 0, FrameState(state));
      known->second = FrameState::distance(state.cfa(), state.in(state.sp_slot()));
      break;
    }
    offset += instruction->size;
  }
  return known->second;
}

Profile Profiler::profile(const FunctionSymbol& function, ByteView code, Memory* memory,
                          const std::optional<FrameState>& on_entry, Doubt doubt) {
  const Abi& abi = abi_of_code_at(object_.abi(), function.mode);
  FunctionBytes bytes{
      .entry = function.range.begin | function.mode, .bytes = code, .on_entry = on_entry};
  const std::vector<AddressRange>& data = object_.data_in_code();
  for (auto part = std::ranges::upper_bound(data, function.range.begin, {}, &AddressRange::end);
       part != data.end() && part->overlaps(function.range); ++part) {
    bytes.data.push_back(*part);
  }
  if (!abi.link_register) {
    bytes.popped_by = [&](Address callee) { return popped_by(callee, memory); };
  }
  const std::vector<CodeRelocation>& relocations = object_.code_relocations();
  if (!relocations.empty() && std::ranges::equal(code, object_.bytes_at(function.range))) {
    bytes.relocations = relocations;
  }
  if (doubt == Doubt::assumed_paths) {
    bytes.guesses_unreached = false;
    bytes.may_not_return = [rows = declared_rows(function.range)](Address resumes, Address next) {
      const Row* during = row_holding(rows, resumes - 1);
      const Row* after = row_holding(rows, next);
      return during != nullptr && after != nullptr &&
             (during->cfa != after->cfa || during->rules != after->rules);
    };
  }
  Profile result(abi, decoder(), bytes);
  if (code.empty()) {
    result.discard(function.range.size() > max_function_size ? "it is too large"
                                                             : "its code is not available");
  } else if (!on_entry && !result.returns_intact() && result.why_unknown().empty()) {
    if (std::string reason = why_not_called(function, result.first_work()); !reason.empty()) {
      result.discard(std::move(reason));
    }
  }
  return result;
}

} // namespace jitrig::assembly
