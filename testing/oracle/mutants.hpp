#pragma once

#include "emitters/guest/guest.hpp"

namespace jitrig::testing {

/// A right table with one thing changed.
struct Mutant {
  std::string change{};
  std::vector<FrameEvent> events{};
};

/// For each event: another offset, another register, an earlier and a later place, and its removal.
/// Only tables that can be written are given.
std::vector<Mutant> mutants_of(const Abi& abi, const guest::BuiltFunction& function);

} // namespace jitrig::testing
