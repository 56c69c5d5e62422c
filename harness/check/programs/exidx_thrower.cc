// Throws through each of `stubs`, which another file defines, and prints whether the real libgcc
// brought every callee-saved register and the stack pointer back. With an argument, it only calls
// them. Build it with -ffixed for r4-r11 and d8-d15, so that nothing here touches those.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

using Stub = void (*)(void (*)());
extern "C" const Stub stubs[];

namespace {

struct Registers {
  std::uint64_t doubles[8];
  std::uint32_t words[8];
  std::uint32_t sp;
};

Registers before, after;
bool throws;

void callback() {
  if (throws) {
    throw 1;
  }
}

#define SAVE(to)                                                                                   \
  asm volatile("mov r0, %0; vstmia r0!, {d8-d15}; stmia r0!, {r4-r11}; str sp, [r0]"               \
               :                                                                                   \
               : "r"(&to)                                                                          \
               : "r0", "memory")

__attribute__((noipa)) bool survives(Stub stub) {
  asm volatile("mov r0, %0; vldmia r0!, {d8-d15}; ldmia r0, {r4-r11}"
               :
               : "r"(&before)
               : "r0", "memory");
  SAVE(before);
  try {
    stub(callback);
  } catch (int) {
    SAVE(after);
  }
  return std::memcmp(&before, &after, sizeof before) == 0;
}

} // namespace

int main(int argc, char**) {
  const rlimit no_core{};
  const rlimit a_second{1, 1};
  setrlimit(RLIMIT_CORE, &no_core);
  throws = argc == 1;
  for (int index = 0; index < 8; ++index) {
    before.doubles[index] = 0x1111222233334400 + index;
    before.words[index] = 0x5566700 + 16 * index;
  }
  for (const Stub* stub = stubs; *stub != nullptr; ++stub) {
    if (!throws) {
      survives(*stub);
    } else if (fork() == 0) {
      setrlimit(RLIMIT_CPU, &a_second);
      close(2);
      _exit(survives(*stub) ? 77 : 1);
    } else {
      int status = 0;
      wait(&status);
      static_cast<void>(!write(1, WIFEXITED(status) && WEXITSTATUS(status) == 77 ? "y" : "n", 1));
    }
  }
  _exit(0);
}
