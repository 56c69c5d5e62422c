#pragma once

#include "harness/explain/function_record.hpp"

namespace jitrig {

/// The judgements of one function as they come in, in any order between threads.
class Tally {
public:
  void add(record::Judgement judgement);
  /// Merges them all. At each place, the row that a debugger reads comes first.
  void settle(FunctionRecord& function);
  /// For a function that turns out to be only a caller.
  void drop_stops();

private:
  struct Key {
    std::uint64_t offset = 0;
    View view = View::interrupted;
    Readers readers = 0;

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  /// Nearly all notes are clean, and are only counted.
  struct CleanNotes {
    std::uint32_t count = 0;
    std::shared_ptr<const Evidence> evidence{};
  };

  std::map<Key, CleanNotes> clean_; ///< It has every key.
  /// By their notes.
  std::map<Key, std::map<Id, Evidence>> others_;
};

} // namespace jitrig
