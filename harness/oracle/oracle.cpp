#include "harness/oracle/oracle.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/unwind/trace.hpp"

namespace jitrig {

Oracle::Oracle(const Target& target, Journal& journal, OracleOptions given)
    : abi(target.abi), options(std::move(given)), decoder(target.decoder()),
      scribe(abi, journal, options.keeps_text), jit(abi, code, jit_listener()),
      frames(abi, code, source_listener()), files(code, {&jit, &frames}),
      instances(abi, *decoder, code, scribe, options.instances) {
  code.on_change = [this](AddressRange range) { instances.end_all(range); };
}

std::function<void(SourceFault)> Oracle::fault_reporter() {
  return [this](SourceFault fault) { scribe.write(std::move(fault)); };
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
  return {
      source_listener(),
      [this](ByteView bytes) { scribe.write(record::RefusedObject{{bytes.begin(), bytes.end()}}); },
      [this](InterfaceUse use, std::string detail) {
        scribe.write(record::InterfaceUsed{use, std::move(detail)});
      }};
}

void Oracle::guard_table(Instance& instance, Memory& memory) {
  const CodeUnit* lender = instance.lender.load(std::memory_order_relaxed);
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
  if (!is_intact(range_from(lender->lent.address, first_bytes)) || !is_intact(instance.lent_fde)) {
    const Locked locked(options.lock);
    instance.lender = nullptr;
    frames.verify(*lender, memory);
  }
}

bool Oracle::is_signal_trampoline(Address address) const {
  const auto after = signal_trampolines.upper_bound(address);
  return after != signal_trampolines.begin() && address - *std::prev(after) < max_instruction_size;
}

void Oracle::look_for_silent_entries(Address address, Memory& memory) {
  constexpr Address page_size = 4096;
  if (!searched_pages_.contains(address / page_size)) {
    searched_pages_.insert(address / page_size);
    files.audit(memory);
  }
}

bool Oracle::needs_exact_states() const {
  return options.instances.observes_all || options.keeps_snapshots || options.on_halt ||
         traced_categories != 0;
}

} // namespace jitrig
