#pragma once

#include "harness/unwind/assembly/profiler.hpp"
#include "harness/unwind/unwinder.hpp"

namespace jitrig {

/// Rows from a function's instructions. The object only says where each function starts and ends.
class AssemblyUnwinder final : public Unwinder {
public:
  explicit AssemblyUnwinder(const ObjectFile& object) : Unwinder(object.abi()), profiler_(object) {}

  std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& memory) override;

private:
  struct Analysed {
    Bytes code;
    assembly::Profile profile;
  };

  const assembly::Profile& profile_of(const FunctionSymbol& function, Memory& memory);

  assembly::Profiler profiler_;
  std::map<Address, Analysed> analysed_;
};

} // namespace jitrig
