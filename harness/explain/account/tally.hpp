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
    FunctionRecord::Where where{};
    Readers readers = 0;

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  struct Said {
    Id note = 0;
    Evidence evidence{};
  };
  /// Nearly all notes are clean, and are only counted.
  struct Notes {
    std::uint32_t clean_count = 0;
    Evidence clean{};
    std::vector<Said> others{};
  };

  std::map<Key, Notes> notes_;
};

} // namespace jitrig
