#pragma once

#include "harness/code/code_unit.hpp"

namespace jitrig {

/// Which of a process's unwinders its exceptions go through. A process may have several, or several
/// copies of one, and each knows only the tables that were given to it.
class Thrower {
public:
  /// Files must come in the loader's order.
  void add(const CodeUnit& file);
  void remove(const CodeUnit& file);

  /// Null while the process has no unwinder.
  const CodeUnit* file() const { return chosen_.file; }
  /// With none, glibc's `backtrace` would load libgcc.
  const ReaderProfile& profile() const { return *chosen_.profile; }

private:
  struct Candidate {
    const CodeUnit* file = nullptr;
    const ReaderProfile* profile = &usual_profile(Reader::exceptions);
    bool has_unwinder = false;
    bool exports_unwinder = false;
    bool has_cxx_runtime = false;
  };

  void choose();

  std::vector<Candidate> candidates_;
  Candidate chosen_;
};

} // namespace jitrig
