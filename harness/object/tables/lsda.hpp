// The language-specific data area: what the standard personality routines, those of C, C++ and Rust
// among them, do when an exception comes to each call.
#pragma once

#include "harness/object/byte_reader.hpp"
#include "harness/object/object_file.hpp"

namespace jitrig {

struct Lsda {
  struct CallSite {
    AddressRange range{};
    Address landing_pad = 0; ///< Zero where an exception just passes.
    bool catches = false;    ///< Otherwise the pad only cleans up.
  };

  Address address = 0;
  bool has_own_pad_base = false; ///< Its pads may then lie in another FDE's code.
  std::vector<CallSite> call_sites{};

  /// As a personality searches, in order. Null makes C++ terminate.
  const CallSite* find(Address call) const;
};

bool is_standard_personality(std::string_view name);

/// `bytes` start at `address`, and may go on past the table. Throws `MalformedData`.
Lsda read_lsda(const Abi& abi, Address address, ByteView bytes, Address function);

/// That of the code at an address, if it has one in the standard form. Throws `MalformedData`.
std::optional<Lsda> lsda_at(const ObjectFile& object, Address address);

} // namespace jitrig
