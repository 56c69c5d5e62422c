#pragma once

#include "harness/report/result.hpp"
#include "harness/unwind/descriptors/descriptor_table.hpp"
#include "harness/unwind/unwinder.hpp"

namespace jitrig {

constexpr std::string_view missing_descriptor_code = "missing-descriptor";
constexpr std::string_view wrong_frame_size_code = "wrong-frame-size";
constexpr std::string_view malformed_descriptors_code = "malformed-descriptors";

/// The oracle speaks of rows. This says what its findings mean for a table of descriptors.
void restate_for_descriptors(std::vector<Finding>& findings);

/// Gives the return address and the stack pointer, at call sites only.
class DescriptorUnwinder final : public Unwinder {
public:
  /// Without a file it reads the object's section, and knows nothing of an object that has none.
  DescriptorUnwinder(ObjectFile object, std::shared_ptr<const DescriptorFile> file);

  std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& memory) override;

private:
  std::variant<DescriptorTable, UnwindStop> read_table() const;

  ObjectFile object_;
  std::shared_ptr<const DescriptorFile> file_;
  std::optional<std::variant<DescriptorTable, UnwindStop>> table_;
};

} // namespace jitrig
