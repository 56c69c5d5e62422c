#pragma once

// What is malformed in a debug object, found without running anything.

#include "harness/object/object_file.hpp"
#include "harness/report/result.hpp"
#include "harness/support/machine_state.hpp"

#include <functional>

namespace jitrig {

struct LintOptions {
  const Abi* abi = nullptr; ///< That of the process that registered the object, when it is known.
  Memory* code = nullptr;   ///< Serves the code of NOBITS text. Pass it once the code is written.
  /// The object was made from a record, which says neither which instruction set the code is in
  /// nor how much of it is data.
  bool is_from_record = false;
  /// Receives one sentence for each check that could not be made.
  std::vector<std::string>* unchecked = nullptr;
  /// Says who made the code at an address, or with none, the object.
  std::function<std::string(std::optional<Address>)> producer_at{};
};

/// Whether a part of a function that no FDE covers is known to be data.
bool is_data_in_function(const ObjectFile& object, AddressRange range);

/// The findings have the severity `object` or `warning`.
std::vector<Finding> lint_object(const ObjectFile& object, const LintOptions& options = {});
/// Never throws for bad bytes: they give "not-elf" or "malformed-elf".
std::vector<Finding> lint_object(ByteView bytes, const LintOptions& options = {});

} // namespace jitrig
