// A program that already has a JIT, with its own definition of the GDB interface.

#include <jitrig/registration.hpp>

struct Entry {
  Entry* next;
};

struct Descriptor {
  std::uint32_t version;
  std::uint32_t action;
  Entry* relevant;
  Entry* first;
};

namespace {
int notifications = 0;
} // namespace

extern "C" {
Descriptor __jit_debug_descriptor{1, 0, nullptr, nullptr};

[[gnu::noinline]] void __jit_debug_register_code() { ++notifications; }

[[gnu::noinline]] int count_entries() {
  int count = 0;
  for (const Entry* entry = __jit_debug_descriptor.first; entry != nullptr; entry = entry->next) {
    ++count;
  }
  return count;
}
}

int main() {
  namespace emit = jitrig::emit;
  const emit::Function function{.name = "f", .address = 0x1000, .size = 16};
  emit::Registration registration;
  if (emit::register_functions({&function, 1}, {}, emit::Audience::debuggers, registration)) {
    return 1;
  }
  return count_entries() == 1 && notifications == 1 ? 0 : 1;
}
