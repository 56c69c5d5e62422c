#pragma once

#include "targets/abi.hpp"

namespace jitrig {

class Decoder;
class ObjectFile;

/// This thread's own, for the extensions that the object says its code uses.
Decoder& decoder_for(const ObjectFile& object);

/// Each instruction set of an object has its own alignment and frame pointer. `address` carries the
/// mode bit.
inline const Abi& abi_of_code_at(const Abi& of_object, Address address) {
  const Abi* found =
      find_abi(of_object.elf_machine, of_object.address_size, of_object.byte_order, address);
  return found != nullptr ? *found : of_object;
}

} // namespace jitrig
