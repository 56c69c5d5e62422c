#pragma once

#include "harness/support/machine_state.hpp"
#include "harness/unwind/row.hpp"

#include <variant>

namespace jitrig {

/// The next instruction of a stopped thread, or of a frame that a signal interrupted.
struct InterruptedPc {
  Address address = 0;
};

/// Where a callee will return to. It may lie past the end of the calling function.
struct ReturnAddress {
  Address address = 0;
};

/// Both carry the mode bit.
using FrameAddress = std::variant<InterruptedPc, ReturnAddress>;

inline Address address_of(const FrameAddress& frame) {
  return std::visit([](auto kind) { return kind.address; }, frame);
}

/// The address whose row describes the frame. The mode bit goes first: subtracting one from a
/// Thumb return address would only clear it.
inline Address lookup_address(const Abi& abi, const FrameAddress& frame) {
  return abi.without_mode(address_of(frame)) -
         (std::holds_alternative<ReturnAddress>(frame) ? 1 : 0);
}

/// Why a caller cannot be found.
struct UnwindStop {
  enum class Reason : std::uint8_t {
    outermost_frame,
    no_rows,
    ignored, ///< There are rows, but their reader does not come to them.
    unreadable_memory,
    unknown_register, ///< A rule needs a register that has no value in this frame.
    malformed,        ///< A table or an expression cannot be interpreted.
    not_known,        ///< The unwinder says that it cannot tell, which is no fault of a table.
    depth_limit,
  };

  Reason reason = Reason::no_rows;
  std::string detail{};
};

/// "outermost frame", "no rows" and so on, with the detail after it.
std::string describe(const UnwindStop& stop);

/// Finds callers within one object's code. None falls back on another silently.
class Unwinder {
public:
  explicit Unwinder(const Abi& abi) : abi_(abi) {}
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  virtual ~Unwinder() = default;

  const Abi& abi() const { return abi_; }

  /// The row that describes the frame. One that is valid only at call sites answers `not_known`
  /// for an `InterruptedPc`. `memory` serves code and indirect pointers, so the answer stays true
  /// for as long as the code does.
  virtual std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& memory) = 0;

private:
  const Abi& abi_;
};

} // namespace jitrig
