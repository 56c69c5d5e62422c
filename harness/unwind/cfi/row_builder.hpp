#pragma once

#include "harness/unwind/cfi/instruction.hpp"

namespace jitrig {

/// Compilers remember one state at a time.
constexpr std::size_t max_remembered_states = 256;
/// A PowerPC signal frame has about 110.
constexpr std::size_t max_rules_per_row = 256;

/// The local and input registers, which `DW_CFA_GNU_window_save` gives rules.
constexpr DwarfRegister first_window_register = 16;
constexpr DwarfRegister last_window_register = 31;

/// Runs an FDE's instructions, one row at a time.
class RowBuilder {
public:
  /// With `forgets_cie`, `DW_CFA_restore` leaves a register with no rule, as it does in libgcc.
  explicit RowBuilder(const Fde& fde, bool forgets_cie = false);

  /// Moves to the next row that covers some of the FDE's code; false after the last one. Throws
  /// `MalformedData`, with the instruction's place.
  bool next();
  const Row& row() const { return row_; }
  /// False while no instruction has said what the CFA is, so that `row().cfa` means nothing.
  bool has_cfa() const { return has_cfa_; }
  /// The furthest address at which an instruction changed the state.
  Address last_change() const { return last_change_; }
  /// Of the FDE's instructions.
  std::size_t bytes_read() const { return instructions_.position(); }
  /// What a copy costs: its rules and the bytes of its expressions, remembered ones too.
  std::size_t state_size() const;

private:
  struct RememberedState {
    CfaRule cfa;
    std::vector<RegisterRule> rules;
    bool has_cfa;
    bool return_address_signed;
    RowMaking made;
  };

  /// Up to and including the next instruction that moves the location. Returns the new location.
  std::optional<Address> run(ByteReader& reader);
  void apply(const CfiInstruction& instruction);
  void set_rule(RegisterRule rule);
  void restore_rule(DwarfRegister reg);
  void restore_state();
  void save_window();

  const Fde& fde_;
  ByteReader instructions_;
  Row row_;
  std::vector<RegisterRule> initial_rules_;
  std::vector<RememberedState> remembered_;
  Address location_;
  Address last_change_;
  bool has_cfa_ = false;
  bool forgets_cie_;
  bool started_ = false;
  bool finished_ = false;
};

} // namespace jitrig
