#include "harness/unwind/assembly/assembly_unwinder.hpp"

#include "harness/unwind/assembly/profile_listing.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/format.h>

namespace jitrig {

const assembly::Profile& AssemblyUnwinder::profile_of(const FunctionSymbol& function,
                                                      Memory& memory) {
  Bytes code = profiler_.code_of(function.range, &memory);
  auto found = analysed_.find(function.range.begin);
  if (found == analysed_.end() || found->second.code != code) {
    assembly::Profile profile = profiler_.profile(function, code, &memory);
    if (tracing(Trace::unwind_info)) {
      trace(Trace::unwind_info, assembly::list_profile(profiler_, function, code, profile));
    }
    found =
        analysed_
            .insert_or_assign(function.range.begin, Analysed{std::move(code), std::move(profile)})
            .first;
  }
  return found->second.profile;
}

std::variant<Row, UnwindStop> AssemblyUnwinder::find_row(const FrameAddress& pc, Memory& memory) {
  const auto not_known = [](std::string why) {
    return UnwindStop{UnwindStop::Reason::not_known, std::move(why)};
  };
  const Address address = lookup_address(abi(), pc);
  const std::optional<FunctionSymbol> function = profiler_.function_at(address);
  if (tracing(Trace::table_search)) {
    trace(Trace::table_search,
          fmt::format("{:#x} is in {}", address,
                      function ? assembly::title_of(*function) : "no function"));
  }
  if (!function) {
    return not_known("no symbol or FDE says where the function starts");
  }
  if (profiler_.is_program_entry(*function)) {
    return UnwindStop{UnwindStop::Reason::outermost_frame, "the program starts here"};
  }
  const assembly::Profile& profile = profile_of(*function, memory);
  if (!profile.why_unknown().empty()) {
    return not_known(profile.why_unknown());
  }
  const auto& points =
      std::holds_alternative<ReturnAddress>(pc) ? profile.calls() : profile.instructions();
  const auto point = points.find(
      static_cast<assembly::Offset>(abi().without_mode(address_of(pc)) - function->range.begin));
  if (point == points.end()) {
    return not_known("no path that can be followed from the function's start leads there");
  }
  const std::optional<Row> row = profile.row(point->second);
  if (!row) {
    return not_known("the instructions do not show where the frame or the return address is");
  }
  if (tracing(Trace::row_building)) {
    trace(Trace::row_building, fmt::format("{:#x}..{:#x} {}  <- holds {:#x}", row->range.begin,
                                           row->range.end, notation(abi(), *row), address));
  }
  return *row;
}

} // namespace jitrig
