// Abseil's stack trace as a walker.
//
//   g++ -O2 -shared -fPIC -fno-omit-frame-pointer abseil.cc -labsl_stacktrace -o abseil-walker.so

#include <absl/debugging/stacktrace.h>

extern "C" int walk(void** pcs, int max, void* ucontext) {
  return absl::GetStackTraceWithContext(pcs, max, 0, ucontext, nullptr);
}
