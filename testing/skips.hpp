#pragma once

// What a test may leave out. Where JITRIG_ALLOW_SKIPS names a list, such as those in ci/skips,
// leaving out anything that is not in it fails the test.

#include <source_location>
#include <string>

namespace jitrig::testing {

/// For a part that cannot run, of a test that goes on with the others.
void leave_out(const std::string& reason,
               std::source_location place = std::source_location::current());

/// The same, and has CTest report the test as skipped unless some of it fails.
void report_skip(const std::string& reason,
                 std::source_location place = std::source_location::current());

} // namespace jitrig::testing
