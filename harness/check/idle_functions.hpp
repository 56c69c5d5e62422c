#pragma once

#include "harness/explain/account/account.hpp"

namespace jitrig {

/// False too for unpublished code, of whose instructions a report lists none.
bool has_run(const FunctionReport& function);
/// Adds the chosen functions that never ran, so that they count against the coverage.
void add_idle_functions(const Account& account, Result& result);
/// Says in `unchecked` that these never ran, if there are any.
void note_idle_functions(std::vector<std::string> names, Result& result);
bool is_about_idle_functions(const std::string& sentence);
/// Says so if one that never ran has an instruction which QEMU lacks, and this machine may have.
void offer_native_engine(const Account& account, Result& result);

} // namespace jitrig
