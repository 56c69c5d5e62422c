// OCaml and Go pass arguments in registers that the ABI has a callee preserve. Spilling one then
// looks like a save with no rule. A function shows otherwise only if it returns with the register
// changed, so the convention is learnt for all the code of its producer in the file.
#pragma once

#include "harness/explain/audit/producers.hpp"
#include "harness/report/result.hpp"

#include <map>

namespace jitrig {

/// What a function that returns does with the callee-saved registers that none of its rows has a
/// rule for.
struct RegisterHabits {
  SlotMask clobbered = 0;
  SlotMask restored = 0;
};

class LearntConventions {
public:
  LearntConventions(const Abi& abi, Producers& producers) : abi_(abi), producers_(producers) {}

  void learn(const FunctionSymbol& function, RegisterHabits habits);
  /// Once all are learnt from: which of these registers a function owes no rule for.
  SlotMask excuse(Address function, RegisterHabits habits, SlotMask unruled);
  /// One for each producer whose convention excused something.
  std::vector<Finding> warnings() const;

private:
  struct Witness {
    FunctionSymbol function{};
    RegisterHabits habits{};
  };
  struct Convention {
    std::size_t functions = 0;
    std::array<std::size_t, max_slots> clobbering{};
    std::array<std::size_t, max_slots> restoring{};
    std::vector<Witness> clobberers{};
    SlotMask excused = 0;
  };

  const Abi& abi_;
  Producers& producers_;
  /// Finding their producers means reading debug information, which most files never need.
  std::vector<Witness> unsorted_;
  std::map<std::string, Convention> by_producer_;
};

} // namespace jitrig
