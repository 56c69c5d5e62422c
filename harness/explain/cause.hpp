#pragma once

// Shared by the parts of the diagnosis. Each part takes the symptoms that it can explain.

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"

#include <algorithm>

namespace jitrig {

struct Symptom {
  std::uint64_t offset = 0;
  View view = View::interrupted;
  const Evidence* evidence = nullptr;
  const Mismatch* mismatch = nullptr;
};

using Symptoms = std::vector<Symptom>;

struct Cause {
  std::string code{};
  std::string message{};
  Symptoms symptoms{};
  std::optional<Severity> severity{}; ///< By default it follows from the symptoms' views.
};

inline SlotMask columns_of(const Symptoms& symptoms) {
  SlotMask columns = 0;
  for (const Symptom& symptom : symptoms) {
    columns |= slot_bit(symptom.mismatch->column);
  }
  return columns;
}

/// Moves the symptoms that `matches` out of `from`.
template <typename Predicate> Symptoms take_symptoms(Symptoms& from, Predicate matches) {
  const auto taken = std::stable_partition(
      from.begin(), from.end(), [&](const Symptom& symptom) { return !matches(symptom); });
  Symptoms result(taken, from.end());
  from.erase(taken, from.end());
  return result;
}

/// Explains wrong rules for registers and for the return address.
std::vector<Cause> explain_registers(const Abi& abi, const Symptoms& symptoms);

} // namespace jitrig
