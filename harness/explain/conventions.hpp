#pragma once

// V8, OCaml and Go preserve fewer registers than the ABI asks. One function shows that only if it
// happens to return, so the convention is learned for all the code of its producer.

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"

namespace jitrig {

constexpr std::string_view register_not_preserved = "register-not-preserved";

class Conventions {
public:
  explicit Conventions(const Abi& abi) : abi_(abi) {}

  void learn(const FunctionRecord& function);
  /// Once every function has been learned from.
  SlotMask given_up(const FunctionRecord& function) const;
  /// Leaves one `register_not_preserved` for each producer, which names the evidence.
  void report_once(std::vector<Finding>& findings) const;

private:
  struct Convention {
    SlotMask given_up = 0;
    std::set<std::string> witnesses{}; ///< The functions that returned with some of them changed.
  };

  const Abi& abi_;
  std::map<std::string, Convention> by_producer_;
};

std::string describe_clobbering(const Abi& abi, SlotMask registers);

/// The registers that a function loads from its frame for its caller, whether or not it got that
/// far in this run. No convention excuses a missing rule for one of these.
SlotMask restored_for_caller(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                             const std::vector<std::uint64_t>& instructions);

/// Advice for registers with no rule, if a convention that the run did not show could excuse them.
std::string offer_convention(const Abi& abi, const FunctionRecord& function, SlotMask unruled,
                             SlotMask restored);

} // namespace jitrig
