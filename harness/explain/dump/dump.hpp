#pragma once

#include "harness/object/object_file.hpp"
#include "harness/report/result.hpp"

#include <functional>

namespace jitrig {

struct DumpOptions {
  bool functions = false;
  bool rows = false;
  bool opcodes = false;
  bool lines = false;
  /// Globs that select functions; with none, everything is shown.
  std::vector<std::string> only{};

  /// Whether code at this address, without the mode bit, is selected.
  bool chooses(const ObjectFile& object, Address address) const;
  bool may_choose_nameless_code() const;
};

using TextSink = std::function<void(std::string_view)>;

/// Prints the chosen parts. Returns a finding for each thing that kept it from printing rows.
std::vector<Finding> dump_object(const ObjectFile& object, const DumpOptions& options,
                                 const TextSink& sink);

} // namespace jitrig
