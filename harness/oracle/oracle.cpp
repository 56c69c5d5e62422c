#include "harness/oracle/oracle.hpp"

#include "harness/code/sources/unpublished_code.hpp"
#include "harness/unwind/trace.hpp"
#include <mutex>

namespace jitrig {

Oracle::Oracle(const Target& target, Journal& journal, OracleOptions given)
    : abi(target.abi), options(std::move(given)),
      preserved(abi.callee_saved_slots() | options.selection.further_preserved),
      scribe(abi, journal, options.keeps_text), jit(abi, code, jit_listener()),
      frames(abi, code, source_listener()), files(code, {&jit, &frames}),
      sites(target, code, options.selection,
            options.unwinder.kind == UnwinderKind::frame_pointer ||
                (options.unwinder.kind == UnwinderKind::assembly && options.keeps_samples)),
      shapes(abi, preserved) {
  code.on_change = [this](AddressRange range) { sites.invalidate(range, true); };
}

std::function<void(SourceFault)> Oracle::fault_reporter() {
  return [this](SourceFault fault) { scribe.journal().write(std::move(fault)); };
}

SourceListener Oracle::source_listener() {
  const auto tell = [this](CodeUnit& unit, bool is_added) {
    if (on_generated_unit) {
      on_generated_unit(unit, is_added);
    }
  };
  return {.on_published =
              [this, tell](const std::shared_ptr<CodeUnit>& unit, Memory& memory) {
                scribe.note_publication(*unit, memory);
                tell(*unit, true);
              },
          .on_retracted = [tell](CodeUnit& unit) { tell(unit, false); },
          .on_fault = fault_reporter()};
}

JitInterface::Listener Oracle::jit_listener() {
  return {source_listener(),
          [this](ByteView bytes) {
            scribe.journal().write(record::RefusedObject{{bytes.begin(), bytes.end()}});
          },
          [this](InterfaceUse use, std::string detail) {
            scribe.journal().write(record::InterfaceUsed{use, std::move(detail)});
          }};
}

void Oracle::read(PerfFile& file, ByteView bytes, bool is_all, Memory& memory) {
  PerfFile::Units units = file.read(bytes, is_all);
  // perf looks in the map only for memory that no file is behind.
  std::erase_if(units, [&](const std::shared_ptr<CodeUnit>& unit) {
    return unit->origin == Origin::perf_map &&
           code.overlap(unit->object.functions().at(0).range, Origin::file) != nullptr;
  });
  for (const std::shared_ptr<CodeUnit>& unit : units) {
    code.add(unit);
    scribe.note_publication(*unit, memory);
  }
  hindsight.adopt(units, memory);
}

void Oracle::add_unpublished(Address pc, Memory& memory) {
  add_unpublished_function(abi, code, sites.decoder(), pc, ++unpublished_, memory);
}

void Oracle::guard_table(RunningFunction& function, Memory& memory) {
  const CodeUnit* lender = function.lender.load(std::memory_order_relaxed);
  if (lender == nullptr) {
    return;
  }
  const auto is_intact = [&](AddressRange range) {
    const ByteView given =
        clipped(lender->lent.bytes, range.begin - lender->lent.address, range.size());
    const std::uint8_t* now = memory.view(range_from(range.begin, given.size()));
    return now != nullptr
               ? std::ranges::equal(given, ByteView(now, given.size()))
               : std::ranges::equal(given,
                                    read_readable(memory, range_from(range.begin, given.size())));
  };
  // An allocator writes its links over the start of what is freed.
  constexpr std::uint64_t first_bytes = 32;
  if (!is_intact(range_from(lender->lent.address, first_bytes)) || !is_intact(function.lent_fde)) {
    const std::lock_guard locked(*this);
    function.lender = nullptr;
    frames.verify(*lender, memory);
  }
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
