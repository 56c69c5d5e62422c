#include "harness/unwind/assembly/profile_listing.hpp"

#include "harness/support/text.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/format.h>

namespace jitrig::assembly {
namespace {

std::string profile_row_text(const Abi& abi, const std::optional<Row>& row) {
  if (!row) {
    return "not known";
  }
  std::string text = notation(abi, *row);
  for_each_slot(abi.callee_saved_slots() & ~row->claims,
                [&](Slot slot) { text += fmt::format(" {}=?", abi.registers[slot].name); });
  return text;
}

} // namespace

std::string title_of(const FunctionSymbol& function) {
  return function.name.empty() ? fmt::format("{:#x}", function.range.begin)
                               : printable(function.name);
}

std::string list_profile(Profiler& profiler, const FunctionSymbol& function, ByteView code,
                         const Profile& profile) {
  std::string text = fmt::format("Profile of {} at {:#x}..{:#x}", title_of(function),
                                 function.range.begin, function.range.end);
  if (!profile.why_unknown().empty()) {
    return fmt::format("{}: not known, because {}\n", text, profile.why_unknown());
  }
  text += '\n';
  Offset listed = 0;
  const auto list_gap = [&](std::uint64_t end) {
    if (listed < end) {
      text += fmt::format("  {:>+#7x}  {:<40}  not known\n", std::int64_t{listed},
                          '(' + counted(end - listed, "byte") + " not reached)");
    }
  };
  for (const auto& [offset, point] : profile.instructions()) {
    list_gap(offset);
    const ByteView bytes = code.subspan(offset, point.range.size());
    text += fmt::format("  {:>+#7x}  {:<40}  {}\n", std::int64_t{offset},
                        profiler.decoder()
                            .disassemble(bytes, point.range.begin | function.mode)
                            .value_or(to_hex(bytes)),
                        profile_row_text(profiler.object().abi(), profile.row(point)));
    listed = offset + static_cast<Offset>(bytes.size());
  }
  list_gap(code.size());
  return text;
}

void list_profiles(const ObjectFile& object, Memory* memory, const FunctionFilter& is_selected,
                   const std::function<void(std::string_view)>& print) {
  Profiler profiler(object);
  for (const FunctionSymbol& function : profiler.functions()) {
    if (is_selected(function)) {
      const Bytes code = profiler.code_of(function.range, memory);
      print(list_profile(profiler, function, code, profiler.profile(function, code, memory)) +
            '\n');
    }
  }
}

} // namespace jitrig::assembly
