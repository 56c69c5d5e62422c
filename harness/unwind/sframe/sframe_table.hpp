// .sframe, the simple table that kernels and profilers read: versions 1 to 3. It gives the CFA,
// the return address and the frame pointer.
#pragma once

#include "harness/object/object_file.hpp"
#include "harness/unwind/unwinder.hpp"

namespace jitrig {

struct SframeFunction {
  AddressRange range{};
  /// The rows repeat in each block of this size, as in a PLT. Zero where they do not.
  std::uint8_t block_size = 0;
  std::vector<Row> rows{};
};

struct SframeTable {
  std::uint8_t version = 0;                ///< Zero where the object has none.
  std::vector<SframeFunction> functions{}; ///< Ascending.
  std::string problem{};                   ///< Why the rest could not be read.
};

SframeTable read_sframe_table(const ObjectFile& object);

class SframeUnwinder final : public Unwinder {
public:
  explicit SframeUnwinder(const ObjectFile& object)
      : Unwinder(object.abi()), table_(read_sframe_table(object)) {}

  std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& memory) override;

private:
  SframeTable table_;
};

} // namespace jitrig
