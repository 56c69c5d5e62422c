#pragma once

// The structures that debuggers read, as GDB's manual lays them out.

#include <cstdint>

namespace jitrig::emit {

struct JitEntry {
  JitEntry* next = nullptr;
  JitEntry* previous = nullptr;
  const std::uint8_t* object = nullptr;
  std::uint64_t object_size = 0;
};

enum class JitAction : std::uint32_t { none, add, remove };

struct JitDescriptor {
  std::uint32_t version = 1;
  JitAction action = JitAction::none;
  JitEntry* relevant = nullptr;
  JitEntry* first = nullptr;
};

} // namespace jitrig::emit

extern "C" {
[[gnu::visibility("default")]] extern jitrig::emit::JitDescriptor __jit_debug_descriptor;
[[gnu::visibility("default")]] void __jit_debug_register_code();
}
