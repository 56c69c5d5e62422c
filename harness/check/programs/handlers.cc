// Throws through generated code that catches and cleans up. "generated.h" has that code, and
// `publish`, which tells the unwinder about it and returns where it is.

#include <unwind.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <typeinfo>

#include "generated.h"

// The generated code calls `callee`. Its landing pad returns the selector, unless that is zero. It
// then sets `has_cleaned_up`, and calls `resume` with the exception.
struct Request {
  std::uintptr_t callee;
  std::uintptr_t resume;
  std::uintptr_t has_cleaned_up;
};

static int kind;

static long callee() {
  if (kind == 1) {
    throw 1;
  }
  if (kind == 2) {
    throw 2.0;
  }
  if (kind == 3) {
    throw 'c';
  }
  return 100;
}

#ifdef __arm__
extern "C" void __cxa_end_cleanup();
#define RESUME __cxa_end_cleanup
#else
#define RESUME _Unwind_Resume
#endif

#if defined(__powerpc64__) && _CALL_ELF == 1
#define CODE_OF(function) (*reinterpret_cast<std::uintptr_t*>(function))
#else
#define CODE_OF(function) reinterpret_cast<std::uintptr_t>(function)
#endif

int main() {
  std::uintptr_t descriptor[3] = {publish()};
  auto generated = reinterpret_cast<long (*)(Request*)>(descriptor[0]);
#if defined(__powerpc64__) && _CALL_ELF == 1
  descriptor[1] = reinterpret_cast<std::uintptr_t*>(callee)[1];
  generated = reinterpret_cast<long (*)(Request*)>(descriptor);
#endif
  Request request{CODE_OF(callee), CODE_OF(RESUME), 0};
  // These live in callee-saved registers, which the generated code overwrites.
  long sum = 0;
  double product = 1;
  for (kind = 0; kind < 4; ++kind) {
    try {
      std::printf("%ld ", generated(&request));
    } catch (char) {
      std::printf("passed ");
    }
    sum += kind;
    product *= kind + 1;
  }
  std::printf("cleanups %d, sum %ld, product %g\n", request.has_cleaned_up != 0, sum, product);
}
