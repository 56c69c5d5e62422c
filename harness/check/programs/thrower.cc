// Runs generated code from a script, on any target, so that the real libgcc can be asked.
//
//   thrower SCRIPT MODE, where the script's lines are
//     map ADDRESS SIZE - | put ADDRESS 0 HEX | callback ADDRESS 0 - | outer ENTRY SIZE TABLE
//     holds REGISTER VALUE - | tables ADDRESS 0 - | run ADDRESS SIZE TABLE
//
// `outer` has a right table, holds those values, and calls the code of `run`. In the mode `throw`,
// each run prints whether a backtrace found the values, and an exception crossed both. The other
// modes only publish the code and call it.
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/time.h>

extern "C" void __register_frame(void*);
extern "C" void __deregister_frame(void*);
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace {

using Code = long (*)(long);

bool throws;
void* deepest_return;
unsigned long outer_entry, outer_size;
alignas(16) unsigned char outer_table[1 << 12];
unsigned long held[128];
int frames, visits;
bool has_values;
volatile long whole[24];
volatile double fractional[20];

_Unwind_Reason_Code look_for_caller(_Unwind_Context* context, void* found) {

  if (_Unwind_GetIP(context) - outer_entry < outer_size) {

    has_values = ++visits == 1;
    for (int reg = 0; reg < 128; ++reg) {
      has_values &= held[reg] == 0 || _Unwind_GetGR(context, reg) == held[reg];
    }
  }
  if (_Unwind_GetIP(context) == reinterpret_cast<std::uintptr_t>(deepest_return)) {
    *static_cast<bool*>(found) = has_values;
  }
  return ++frames < 32 ? _URC_NO_REASON : _URC_END_OF_STACK;
}

long callback(long value) {
  bool found = false;
  if (throws) {
    _Unwind_Backtrace(look_for_caller, &found);
    throw found;
  }
  return value;
}

#define TEN(each, tens)                                                                            \
  each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) each(tens##5)              \
      each(tens##6) each(tens##7) each(tens##8) each(tens##9)
#define LOAD(n)                                                                                    \
  const long w##n = whole[n];                                                                      \
  const double f##n = fractional[n];
#define COMPARE(n) &(w##n == whole[n]) & (f##n == fractional[n])

#ifdef __sparc__
// A handler may get by with a stack pointer that is off by the bias.
#define STACK_POINTER()                                                                            \
  ({                                                                                               \
    void* now;                                                                                     \
    asm volatile("mov %%sp, %0" : "=r"(now));                                                      \
    now;                                                                                           \
  })
#else
#define STACK_POINTER() nullptr
#endif

// Enough values live across the call to fill every callee-saved register.
__attribute__((noipa)) bool survives(Code code) {
  deepest_return = __builtin_extract_return_addr(__builtin_return_address(0));
  TEN(LOAD, ) TEN(LOAD, 1) bool crossed = true;
  const void* const before = STACK_POINTER();
  try {
    code(1);
  } catch (bool found) {
    crossed = found && STACK_POINTER() == before;
  }
  return crossed TEN(COMPARE, ) TEN(COMPARE, 1);
}

void from_hex(const char* text, unsigned char* to) {
  const auto digit = [](char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; };
  for (; *text != 0; text += 2) {
    *to++ = digit(text[0]) * 16 + digit(text[1]);
  }
}

void write_perf_map(unsigned long entry, unsigned long size) {
  char path[64];
  std::snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  std::FILE* file = std::fopen(path, "w");
  std::fprintf(file, "%lx %lx a name with spaces\n", entry, size);
  std::fclose(file);
  std::puts(path);
}

void write_jitdump(unsigned long entry, unsigned long size) {
  char path[64];
  std::snprintf(path, sizeof path, "jit-%d.dump", getpid());
  const int file = open(path, O_CREAT | O_RDWR, 0600);
  const auto put = [&](auto... fields) {
    (static_cast<void>(!write(file, &fields, sizeof fields)), ...);
  };
  const std::uint32_t pid = getpid();
  const char name[] = "a name with spaces";
  put(0x4A695444U, 1U, 40U, std::uint32_t{__ehdr_start.e_machine}, 0U, pid, 1ULL, 0ULL);
  mmap(nullptr, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
  put(0U, std::uint32_t(56 + sizeof name + size), 2ULL, pid, pid, 0ULL + entry, 0ULL + entry,
      0ULL + size, 0ULL);
  static_cast<void>(!write(file, name, sizeof name));
  static_cast<void>(!write(file, reinterpret_cast<void*>(entry), size));
}

void run(const char* mode, unsigned long entry, unsigned long size, unsigned char* table) {
#if _CALL_ELF == 1
  const unsigned long toc = reinterpret_cast<unsigned long*>(callback)[1];
  unsigned long descriptors[2][3] = {{outer_entry, toc}, {entry, toc}};
  const auto code = reinterpret_cast<Code>(descriptors[0]);
  const auto inner = reinterpret_cast<Code>(descriptors[1]);
#else
  const auto code = reinterpret_cast<Code>(outer_entry);
  const auto inner = reinterpret_cast<Code>(entry);
#endif
  if (throws) {
    if (fork() == 0) {
      const itimerval until_it_loops{{}, {0, 300'000}};
      setitimer(ITIMER_VIRTUAL, &until_it_loops, nullptr);
      frames = 0;
      close(2);
      __register_frame(outer_table);
      __register_frame(table);
      const bool crosses_both = survives(code);
      // Only a handler in the very next frame depends on the stack pointer that the rows give.
      frames = 0;
      _exit(crosses_both && survives(inner) ? 77 : 1);
    }
    int status = 0;
    wait(&status);
    std::putchar(WIFEXITED(status) && WEXITSTATUS(status) == 77 ? 'y' : 'n');
    std::fflush(stdout);
  } else if (std::strcmp(mode, "register-frame") == 0) {
    __register_frame(table);
    code(1);
    __deregister_frame(table);
  } else {
    // The record comes after the code has run.
    code(1);
    (std::strcmp(mode, "jitdump") == 0 ? write_jitdump : write_perf_map)(entry, size);
  }
}

} // namespace

int main(int, char** argv) {
  static char text[1 << 18];
  alignas(16) static unsigned char own_table[1 << 16];
  unsigned char* table = own_table;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  for (int index = 0; index < 20; ++index) {
    whole[index] = 0x1357900 + index;
    fractional[index] = 1.0 / (index + 3);
  }
  throws = std::strcmp(argv[2], "throw") == 0;
  // Each child then finds the unwinder already translated.
  survives(callback);
  std::FILE* script = std::fopen(argv[1], "r");
  setvbuf(script, nullptr, _IOFBF, 1 << 20);
  char verb[16];
  for (unsigned long address, size;
       std::fscanf(script, "%15s %lx %lx %s", verb, &address, &size, text) == 4;) {
    const auto at = reinterpret_cast<unsigned char*>(address);
    if (verb[0] == 'm') {
      mmap(at, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
           -1, 0);
    } else if (verb[0] == 'p') {
      from_hex(text, at);
    } else if (verb[0] == 'h') {
      held[address] = size;
    } else if (verb[0] == 't') {
      table = at;
    } else if (verb[0] == 'o') {
      outer_entry = address;
      outer_size = size;
      from_hex(text, outer_table);
    } else if (verb[0] == 'c') {
#if _CALL_ELF == 1
      *reinterpret_cast<Code*>(at) = *reinterpret_cast<Code*>(callback);
#else
      *reinterpret_cast<Code*>(at) = callback;
#endif
    } else {
      from_hex(text, table);
      run(argv[2], address, size, table);
    }
  }
}
