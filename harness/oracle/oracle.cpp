#include "harness/oracle/oracle.hpp"

#include "harness/unwind/trace.hpp"

namespace jitrig {

Oracle::Oracle(const Target& target, Journal& journal, OracleOptions given)
    : abi(target.abi), options(std::move(given)),
      preserved(abi.callee_saved_slots() | options.selection.further_preserved),
      scribe(abi, journal, options.keeps_text), jit(abi, code, jit_listener()), files(code, {&jit}),
      sites(target, code, options.selection), shapes(abi, preserved) {
  code.on_change = [this](AddressRange range) { sites.invalidate(range, true); };
}

JitInterface::Listener Oracle::jit_listener() {
  const auto tell = [this](CodeUnit& unit, bool is_added) {
    if (on_generated_unit) {
      on_generated_unit(unit, is_added);
    }
  };
  return {.on_registration =
              [this, tell](ByteView bytes, const std::shared_ptr<CodeUnit>& unit, Memory& memory) {
                scribe.note_registration(bytes, unit.get(), memory);
                if (unit) {
                  tell(*unit, true);
                }
              },
          .on_unregistration = [tell](CodeUnit& unit) { tell(unit, false); },
          .on_fault =
              [this](std::string fault, std::string function, std::string message) {
                scribe.journal().write(record::InterfaceFault{std::move(fault), std::move(function),
                                                              std::move(message)});
              },
          .on_use =
              [this](InterfaceUse use, std::string detail) {
                scribe.journal().write(record::InterfaceUsed{use, std::move(detail)});
              }};
}

const FoundRow& Oracle::look_up_row(Site& site, View view, Memory& memory) {
  RunningFunction& function = *site.function;
  const FrameAddress pc = frame_address(site, view);
  const Address address = lookup_address(abi, pc);
  std::multimap<Address, FoundRow>& known = function.detail().rows[static_cast<std::size_t>(view)];
  const FoundRow*& chosen = site.body().views[static_cast<std::size_t>(view)].found;
  if (const auto near = known.upper_bound(address);
      near != known.end() && (near->second.row ? near->second.row->row().range.contains(address)
                                               : near->first == address + 1)) {
    return *(chosen = &near->second);
  }
  auto answer = function.unit->unwinder(options.unwinder).find_row(pc, memory);
  FoundRow found;
  Address end = address + 1;
  if (const auto* stop = std::get_if<UnwindStop>(&answer)) {
    const bool is_absent = stop->reason == UnwindStop::Reason::no_rows ||
                           stop->reason == UnwindStop::Reason::outermost_frame;
    found.missing = is_absent ? "" : describe(*stop);
    if (stop->reason == UnwindStop::Reason::not_known || (is_absent && !function.under_test)) {
      found.unknowable = is_absent
                             ? "it has no unwind table, so the frames above it are not checked"
                             : stop->detail;
    }
  } else {
    found.row = std::make_shared<PreparedRow>(abi, std::move(std::get<Row>(answer)));
    end = found.row->row().range.end;
  }
  return *(chosen = &known.emplace(end, std::move(found))->second);
}

bool Oracle::is_signal_trampoline(Address address) const {
  const auto after = signal_trampolines.upper_bound(address);
  return after != signal_trampolines.begin() && address - *std::prev(after) < max_instruction_size;
}

bool Oracle::has_met_page(Address address) {
  constexpr Address page_size = 4096;
  return !met_pages_.insert(address / page_size).second;
}

bool Oracle::needs_exact_states() const {
  return options.keeps_samples || options.keeps_snapshots || options.on_halt ||
         traced_categories != 0;
}

} // namespace jitrig
