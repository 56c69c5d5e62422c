#pragma once

#include "emitters/guest/routine.hpp"

namespace jitrig::guest {

/// Adds the heap and the runtime's entry points.
void add_managed_runtime(Workshop& shop);
/// Also gives the routine's function its descriptors.
void write_managed(Workshop& shop, Routine& routine, const Function& function);

/// Null unless `name` is a managed function.
const ManagedCode* find_managed(Workshop& shop, std::string_view name);
/// For callers that are not managed, and so cannot pass roots. Throws `std::invalid_argument`.
void require_no_stack_arguments(Workshop& shop, std::string_view callee);

} // namespace jitrig::guest
