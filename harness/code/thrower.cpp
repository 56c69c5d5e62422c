#include "harness/code/thrower.hpp"

#include <algorithm>

namespace jitrig {

void Thrower::add(const CodeUnit& file) {
  constexpr std::array<std::string_view, 2> names{"_Unwind_RaiseException", "__cxa_throw"};
  const std::vector<std::vector<ObjectSymbol>> symbols = file.object.find_symbols(names);
  Candidate candidate{.file = &file,
                      .has_unwinder = !symbols[0].empty(),
                      .exports_unwinder =
                          std::ranges::any_of(symbols[0], &ObjectSymbol::is_exported),
                      .has_cxx_runtime = !symbols[1].empty()};
  for (const ReaderProfile& profile : reader_profiles()) {
    if (candidate.has_unwinder && !profile.marks.empty() &&
        std::ranges::any_of(file.object.find_symbols(profile.marks),
                            [](const auto& found) { return !found.empty(); })) {
      candidate.profile = &profile;
    }
  }
  if (candidate.has_unwinder || candidate.has_cxx_runtime) {
    candidates_.push_back(candidate);
    choose();
  }
}

void Thrower::remove(const CodeUnit& file) {
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.file == &file; });
  choose();
}

/// The C++ runtime calls the unwinder that was linked into it, or else the first that is exported.
void Thrower::choose() {
  const auto first_with = [&](bool Candidate::* property) {
    return std::ranges::find(candidates_, true, property);
  };
  auto chosen = first_with(&Candidate::has_cxx_runtime);
  if (chosen == candidates_.end()) {
    chosen = first_with(&Candidate::has_unwinder);
  } else if (!chosen->has_unwinder || chosen->exports_unwinder) {
    chosen = first_with(&Candidate::exports_unwinder);
  }
  chosen_ = chosen != candidates_.end() ? *chosen : Candidate{};
}

} // namespace jitrig
