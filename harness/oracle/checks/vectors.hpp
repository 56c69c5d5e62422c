// Callee-saved vector registers are too wide, and too rarely used, to be noted at every call. A
// function that has vector instructions notes them on entry, and is held to that from then on.
#pragma once

#include "harness/oracle/site.hpp"

namespace jitrig {

/// All of `Abi::saved_vectors`, as stores would leave them.
Bytes read_vectors(const Abi& abi, Machine& machine);

/// A frame whose function uses them.
struct VectorSubject {
  const Site& site;
  View view;
  const RegisterSet& registers;
  const Truth& frame;
  ByteView entry; ///< From `read_vectors`.
  Machine& machine;
};

/// What is wrong with the rows' rules for them; the spots have only their view and readers. It
/// needs no lock.
std::vector<record::VectorFault> check_vectors(const Abi& abi, const VectorSubject& subject,
                                               const FoundRow& rows);

} // namespace jitrig
