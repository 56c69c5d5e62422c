#include "harness/oracle/row_finder.hpp"

#include "harness/unwind/cfi/cfi_unwinder.hpp"
#include "harness/unwind/frame_pointer/frame_pointer_unwinder.hpp"

namespace jitrig {
namespace {

/// The unit from which the reader learns of the code, or null.
CodeUnit* unit_for(const Instance& instance, Reader reader) {
  for (CodeUnit* unit : {instance.unit.get(), instance.second_unit.get()}) {
    if (unit != nullptr && (unit->readers() & reader_bit(reader)) != 0) {
      return unit;
    }
  }
  return nullptr;
}

const ReaderProfile& profile_for(const Instance& instance, Reader reader) {
  return reader == Reader::exceptions ? *instance.thrower : usual_profile(reader);
}

bool are_alike(const Row& one, const Row& other) {
  const auto facts = [](const Row& row) {
    return std::tie(row.cfa, row.rules, row.return_column, row.return_address_signed,
                    row.authentication, row.signal_frame, row.claims);
  };
  return facts(one) == facts(other);
}

bool are_alike(const FoundRow& one, const FoundRow& other) {
  return one.row && other.row ? are_alike(one.row->row(), other.row->row())
                              : one.row == other.row && one.missing == other.missing &&
                                    one.unknowable == other.unknowable;
}

class RowSearch {
public:
  RowSearch(const Abi& abi, const UnwinderOptions& options, const Instance& instance,
            FrameAddress pc, Memory& memory)
      : abi_(abi), options_(options), instance_(instance),
        view_(std::holds_alternative<InterruptedPc>(pc) ? View::interrupted : View::from_callee),
        pc_(pc), address_(lookup_address(abi, pc)), memory_(memory) {}

  FoundRow run() {
    CodeUnit& unit = *instance_.unit;
    if (options_.kind == UnwinderKind::cfi && unit.origin != Origin::unpublished) {
      for (const Reader reader : {Reader::debugger, Reader::perf, Reader::exceptions}) {
        consult(reader);
      }
    } else if (options_.kind == UnwinderKind::frame_pointer) {
      add(ask(unit, options_), reader_bit(Reader::perf));
    } else if (unit.origin != Origin::unpublished) {
      add(ask(unit, options_),
          options_.kind == UnwinderKind::exidx ? reader_bit(Reader::exceptions) : 0);
    }
    if (!first_) {
      // Unpublished code then has its truth recorded, from which its table can be written.
      FoundRow none{.range = {address_, address_ + 1}};
      if (!instance_.is_chosen) {
        none.unknowable = no_table;
      }
      add(std::move(none), unit.origin == Origin::unpublished ? 0 : unit.readers());
    }
    return std::move(*first_);
  }

private:
  static constexpr const char* no_table =
      "it has no unwind table, so the frames above it are not checked";

  void consult(Reader reader) {
    CodeUnit* unit = unit_for(instance_, reader);
    // An exception starts from a call. Only a table that serves nothing else is checked throughout.
    if (unit == nullptr ||
        (reader == Reader::exceptions && view_ == View::interrupted && !unit->is_generated())) {
      return;
    }
    const ReaderProfile& profile = profile_for(instance_, reader);
    const AddressRange here{address_, address_ + 1};
    if (!unit->refusal.empty()) {
      add({.missing = unit->refusal, .is_ignored = true, .range = here}, reader_bit(reader));
    } else if (unit->has_only_names() && !abi_.frame_chain) {
      add({.unknowable = "it has no table, and the ABI has no frame chain for perf to follow",
           .range = instance_.range},
          reader_bit(reader));
    } else if (unit->has_only_names()) {
      add(ask(*unit, {.kind = UnwinderKind::frame_pointer}), reader_bit(reader));
    } else if (is_read_like_debugger(profile, *unit)) {
      first_->readers |= reader_bit(reader);
    } else if ((instance_.tables & reader_bit(reader)) != 0 ||
               has_table_for(profile, unit->object, address_) || unit->is_generated() ||
               !unit->object.cfi().problems().empty()) {
      add(ask(*unit, {.profile = &profile}), reader_bit(reader));
    }
  }

  /// Saves building most rows twice. The search table is left to the view from the callee.
  bool is_read_like_debugger(const ReaderProfile& profile, const CodeUnit& unit) const {
    return profile.role == Reader::perf && view_ == View::interrupted && !unit.is_generated() &&
           first_ && first_->row && !abi_.split_column &&
           unit.object.cfi().debug_frame_index().find(address_) == nullptr &&
           has_table_for(profile, unit.object, address_) &&
           refused_dialect(profile, abi_, first_->row->row()).empty();
  }

  FoundRow ask(CodeUnit& unit, const UnwinderOptions& options) const {
    FoundRow found{.unwinder = unit.unwinder(options), .range = {address_, address_ + 1}};
    auto answer = found.unwinder->find_row(pc_, memory_);
    if (const auto* stop = std::get_if<UnwindStop>(&answer)) {
      const bool is_absent = stop->reason == UnwindStop::Reason::no_rows ||
                             stop->reason == UnwindStop::Reason::outermost_frame;
      found.is_ignored = stop->reason == UnwindStop::Reason::ignored;
      found.missing = is_absent ? "" : found.is_ignored ? stop->detail : describe(*stop);
      if (stop->reason == UnwindStop::Reason::not_known || (is_absent && !instance_.is_chosen)) {
        found.unknowable = is_absent ? no_table : stop->detail;
      }
      return found;
    }
    found.row = std::make_shared<PreparedRow>(abi_, std::move(std::get<Row>(answer)));
    // The chain is the same everywhere, but for the instruction set.
    found.range = found.row->row().follows_chain && abi_.mode_mask != 0 ? found.range
                                                                        : found.row->row().range;
    return found;
  }

  void add(FoundRow found, Readers readers) {
    found.readers = readers;
    const AddressRange range = found.range;
    const AddressRange so_far = first_ ? first_->range : range;
    std::unique_ptr<FoundRow>* place = &first_;
    while (*place && !are_alike(**place, found)) {
      place = &(*place)->other;
    }
    if (*place) {
      (*place)->readers |= readers;
    } else if (first_ && first_->unknowable) {
      *first_ = std::move(found); // A reader that can tell is enough.
    } else if (!first_ || !found.unknowable) {
      *place = std::make_unique<FoundRow>(std::move(found));
    }
    first_->range = {std::max(so_far.begin, range.begin), std::min(so_far.end, range.end)};
  }

  const Abi& abi_;
  const UnwinderOptions& options_;
  const Instance& instance_;
  View view_;
  FrameAddress pc_;
  Address address_;
  Memory& memory_;
  std::unique_ptr<FoundRow> first_;
};

} // namespace

bool say_the_same(const FoundRow& one, const FoundRow& other) {
  return &one == &other || (one.readers == other.readers && are_alike(one, other) &&
                            (one.other && other.other ? say_the_same(*one.other, *other.other)
                                                      : one.other == other.other));
}

Readers find_tables(const Instance& instance, Address address) {
  Readers tables = 0;
  for (const Reader reader : every_reader) {
    const CodeUnit* unit = unit_for(instance, reader);
    if (unit != nullptr && (unit->has_only_names() ? unit->object.abi().frame_chain.has_value()
                            : unit->is_generated() ? !unit->object.cfi().fdes().empty()
                                                   : has_table_for(profile_for(instance, reader),
                                                                   unit->object, address))) {
      tables |= reader_bit(reader);
    }
  }
  return tables;
}

RowFinder::RowFinder(const Abi& abi, UnwinderOptions options)
    : abi_(abi), options_(std::move(options)) {
  PieceMemory nothing({});
  for (Address mode = 0; abi.frame_chain && mode <= abi.mode_mask; ++mode) {
    chains_.at(mode) = std::make_unique<PreparedRow>(
        abi, std::get<Row>(FramePointerUnwinder(abi).find_row(InterruptedPc{mode}, nothing)));
  }
}

const FoundRow& RowFinder::find(Instance& instance, FrameAddress pc, Memory& memory) const {
  const Address address = lookup_address(abi_, pc);
  std::multimap<Address, FoundRow>& known = instance.workings().rows.at(pc.index());
  if (const auto near = known.upper_bound(address);
      near != known.end() && near->second.range.contains(address)) {
    return near->second;
  }
  FoundRow found = RowSearch(abi_, options_, instance, pc, memory).run();
  const Address end = found.range.end;
  return known.emplace(end, std::move(found))->second;
}

} // namespace jitrig
