#pragma once

// Where a function's DWARF says that its parameters are, in the few forms that can be followed.

#include "targets/abi.hpp"

namespace jitrig {

struct ParameterPlace {
  enum class Kind : std::uint8_t {
    in_register,
    from_register, ///< In memory, at `reg` + `offset`.
    from_cfa,
  };

  AddressRange range{};
  Kind kind = Kind::in_register;
  DwarfRegister reg = 0;
  std::int64_t offset = 0;
};

/// A number or a pointer.
struct Parameter {
  std::string name{};
  std::uint8_t size = 0;
  bool is_const = false;
  std::vector<ParameterPlace> places{};
};

struct Parameters {
  std::vector<Parameter> all{};
  /// Where a debugger stops for a line, past the prologue. Ascending.
  std::vector<Address> statements{};
};

} // namespace jitrig
