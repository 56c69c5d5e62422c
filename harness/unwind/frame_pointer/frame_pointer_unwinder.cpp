#include "harness/unwind/frame_pointer/frame_pointer_unwinder.hpp"

#include "harness/support/error.hpp"
#include "harness/unwind/instruction_set.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/row_expressions.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig {
namespace {

/// The head is the stack pointer, so the next link is the caller's, and gives the true CFA.
Row back_chain_row(const Abi& abi, const FrameChain& chain) {
  const RegisterRule return_address{abi.return_column, RegisterRule::Kind::offset,
                                    chain.return_address_offset - abi.cfa_above_caller_sp};
  return {.cfa = {.expression = word_at_register_plus(abi, chain.head, chain.next_offset,
                                                      abi.cfa_above_caller_sp)},
          .rules = {return_address}};
}

/// The end of the frame record stands in for the CFA, which the chain does not give.
Row frame_record_row(const Abi& abi, const FrameChain& chain) {
  const std::int64_t end =
      std::max(chain.next_offset, chain.return_address_offset) + abi.address_size;
  Row row{.cfa = {.reg = chain.head, .offset = end},
          .rules = {
              {chain.head, RegisterRule::Kind::offset, chain.next_offset - end},
              {abi.return_column, RegisterRule::Kind::offset, chain.return_address_offset - end}}};
  std::ranges::sort(row.rules, {}, &RegisterRule::reg);
  return row;
}

/// A flush would put the window's registers in the chain's slots, so they are read in place.
Row window_row(const Abi& abi, const FrameChain& chain) {
  constexpr std::int64_t first_in_window = 16;
  const std::int64_t holder =
      first_in_window + (chain.return_address_offset - abi.stack_bias) / abi.address_size;
  return {.cfa = {abi.frame_pointer, abi.cfa_above_caller_sp},
          .rules = {{abi.return_column, RegisterRule::Kind::in_register, holder}}};
}

Row chain_row(const Abi& abi) {
  const FrameChain& chain = abi.frame_chain.value();
  Row row = abi.has_register_windows          ? window_row(abi, chain)
            : chain.head == abi.stack_pointer ? back_chain_row(abi, chain)
                                              : frame_record_row(abi, chain);
  row.range = {0, abi.wrap(~Address{0})};
  row.return_column = abi.return_column;
  row.follows_chain = true;
  row.return_address_signed = abi.signature_bits != 0; // Profilers strip whatever they read.
  row.claims = slot_bit(abi.slot_of(chain.head));
  return row;
}

} // namespace

FramePointerUnwinder::FramePointerUnwinder(const Abi& abi) : Unwinder(abi) {
  if (!abi.frame_chain) {
    throw Unsupported(
        fmt::format("the ABI of {} has no frame chain for a profiler to follow", abi.name));
  }
}

std::variant<Row, UnwindStop> FramePointerUnwinder::find_row(const FrameAddress& pc,
                                                             Memory& /*memory*/) {
  const Row row = chain_row(abi_of_code_at(abi(), address_of(pc)));
  if (tracing(Trace::row_building)) {
    trace(Trace::row_building,
          fmt::format("the frame chain gives {} at {:#x}", notation(abi(), row), address_of(pc)));
  }
  return row;
}

} // namespace jitrig
