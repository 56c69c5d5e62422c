#pragma once

#include "harness/debugger/debugger.hpp"
#include "harness/scenario/scenario.hpp"

namespace jitrig {

/// "file:line" as a line; nothing for any other text.
std::optional<SourceLine> parse_source_line(std::string_view text);

/// What is truly where in a guest, whatever its debug objects say.
class GuestLayout {
public:
  GuestLayout(const Plan& plan, const Guest& guest) : plan_(plan), guest_(guest) {}

  const Guest& guest() const { return guest_; }
  const Abi& abi() const { return guest_.target->abi; }

  /// Notes that the guest has begun this action, which may put new code at an old address.
  void begin_action(std::size_t action);
  /// Null when there is none.
  const guest::BuiltFunction* function_at(Address address) const;
  bool is_jit_code(Address address) const;

  // These throw `Error` when there is no such thing.
  const guest::BuiltFunction& function(const std::string& name) const;
  /// Of "F", "F+8" or "file:line", without the mode bit.
  Address address_of(const std::string& position) const;
  std::string source_text(const SourceLine& line) const;

  /// "F+8", or the address in hex.
  std::string describe(Address address) const;
  /// Where the instructions start, as far as they can be decoded.
  std::vector<std::uint64_t> instruction_offsets(const guest::BuiltFunction& function) const;
  /// The instructions around `address`, with an arrow at it. Empty outside the guest's functions.
  std::string disassembly_around(Address address) const;

private:
  const Plan& plan_;
  const Guest& guest_;
  /// The last action that copied each object's code into place.
  std::map<std::string, std::size_t> placed_by_;
};

} // namespace jitrig
