// Preloaded into a real JIT on x86_64, this spoils one row or one frame link in some of its
// functions. For each it adds a line to $SPOIL_LOG: the function's address and size, the address of
// the first instruction that is now wrong, and the bytes that must be found before that.
//
// $SPOIL_SEED chooses them. With $SPOIL_NOTHING it only writes the lines.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint32_t u32(const uint8_t* at) {
  uint32_t value;
  return *(uint32_t*)memcpy(&value, at, sizeof value);
}

static uint64_t u64(const uint8_t* at) { return u32(at) | (uint64_t)u32(at + 4) << 32; }

static unsigned below(unsigned limit) {
  static unsigned state;
  state = state != 0 ? state : (unsigned)atoi(getenv("SPOIL_SEED"));
  return (unsigned)rand_r(&state) % limit;
}

/// Half of the functions stay right, so that a finding in the wrong one shows.
static int is_spared(void) { return below(2) == 0; }

/// The memory may be read-only.
static void spoil(uint8_t* at, const char* bytes, size_t size) {
  const int memory = open("/proc/self/mem", O_WRONLY);
  if (!getenv("SPOIL_NOTHING") && pwrite(memory, bytes, size, (off_t)at) < 0) {
    abort();
  }
  close(memory);
}

static void note(uint64_t function, uint64_t size, uint64_t wrong, const char* bytes_before) {
  const int log = open(getenv("SPOIL_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
  dprintf(log, "%lx %lx %lx %s\n", function, size, wrong, bytes_before);
  close(log);
}

static uint8_t* skip_number(uint8_t* at) {
  while (*at++ & 0x80) {
  }
  return at;
}

/// Adds 8 to one of the CFA offsets in the instructions of an FDE.
static void spoil_rows(uint8_t* at, const uint8_t* end, uint64_t function, uint64_t size) {
  uint8_t* chosen = NULL;
  uint64_t location = 0, chosen_location = 0;
  for (unsigned seen = 0; at < end;) {
    const uint8_t op = *at++;
    if (op >> 6 == 1) {
      location += op & 63;
    } else if (op >= 2 && op <= 4) {
      const unsigned width = 1U << (op - 2);
      location += u32(at) & (UINT32_MAX >> (32 - 8 * width));
      at += width;
    } else if (op == 12 || op == 14) { // def_cfa and def_cfa_offset
      at = op == 12 ? skip_number(at) : at;
      const int is_overridden = at[1] == 12 || at[1] == 14;
      if (*at < 0x78 && location < size && !is_overridden && below(++seen) == 0) {
        chosen = at;
        chosen_location = location;
      }
      at = skip_number(at);
    } else if (op >> 6 == 2 || op == 8 || op == 13) { // offset, same_value and def_cfa_register
      at = skip_number(at);
    } else if (op == 17) { // offset_extended_sf
      at = skip_number(skip_number(at));
    } else if (op != 0 && op >> 6 != 3) {
      break;
    }
  }
  if (chosen != NULL && !is_spared()) {
    spoil(chosen, &(char){(char)(*chosen + 8)}, 1);
    note(function, size, function + chosen_location, "");
  }
}

// Julia: pc-relative addresses of 8 bytes, as in LLVM's large code model, or of 4.
void __register_frame(void* table) {
  size_t width = 4;
  for (uint8_t* entry = table; u32(entry) != 0; entry += 4 + u32(entry)) {
    if (u32(entry + 4) == 0) {
      width = memchr(entry + 9, 0x1c, 8) ? 8 : 4;
      continue;
    }
    uint8_t* field = entry + 8;
    const int64_t distance = width == 8 ? (int64_t)u64(field) : (int32_t)u32(field);
    spoil_rows(field + 2 * width + 1 + field[2 * width], entry + 4 + u32(entry),
               (uint64_t)field + distance, u32(field + width));
  }
  ((void (*)(void*))dlsym(dlopen("libgcc_s.so.1", RTLD_NOW), "__register_frame"))(table);
}

// Node and CPython write a jitdump in pieces. An unwinding record waits here for its load.
static int jitdump = -1;
static uint8_t pending[1 << 24];
static size_t pending_size;

static int takes_for_jitdump(int file, const void* bytes, size_t size) {
  enum { load = 0, unwinding = 4, magic = 0x4a695444 };
  if (file != jitdump) {
    const int is_header = jitdump < 0 && size == 40 && u32(bytes) == magic;
    jitdump = is_header ? file : jitdump;
    return is_header && pwrite(file, bytes, size, 0) > 0 && lseek(file, 40, SEEK_SET) > 0;
  }
  memcpy(pending + pending_size, bytes, size);
  pending_size += size;
  uint8_t* table = NULL;
  for (size_t at = 0; at + 8 <= pending_size && at + u32(pending + at + 4) <= pending_size;) {
    uint8_t* record = pending + at;
    at += u32(record + 4);
    table = u32(record) == unwinding && u64(record + 16) > 20 ? record + 40 : table;
    if (u32(record) != load) {
      continue;
    }
    if (table != NULL) {
      uint8_t* fde = table + 4 + u32(table);
      spoil_rows(fde + 17 + fde[16], fde + 4 + u32(fde), u64(record + 32), u64(record + 40));
    }
    if (syscall(SYS_write, file, pending, at) < 0) {
      abort();
    }
    memmove(pending, pending + at, pending_size -= at);
    break;
  }
  return 1;
}

ssize_t write(int file, const void* bytes, size_t size) {
  return takes_for_jitdump(file, bytes, size) ? (ssize_t)size
                                              : syscall(SYS_write, file, bytes, size);
}

size_t fwrite(const void* bytes, size_t size, size_t count, FILE* file) {
  if (fileno(file) >= 0 && takes_for_jitdump(fileno(file), bytes, size * count)) {
    return count;
  }
  flockfile(file);
  count = (fwrite_unlocked)(bytes, size, count, file);
  funlockfile(file);
  return count;
}

int fputc(int byte, FILE* file) {
  return fwrite(&(char){(char)byte}, 1, 1, file) == 1 ? byte : EOF;
}

#ifdef FOR_JAVA
#include <jvmti.h>

/// OpenJDK never reads the frame pointer of a compiled method, so the link can go.
static void JNICALL unlink_frame(jvmtiEnv* agent, jmethodID method, jint size, const void* code,
                                 jint map_size, const jvmtiAddrLocationMap* map, const void* more) {
  // push rbp; mov rbp, rsp; and the start of sub rsp
  uint8_t* push = memmem(code, size < 96 ? size : 96, "\x55\x48\x8b\xec\x48", 5);
  jboolean is_native;
  (*agent)->IsMethodNative(agent, method, &is_native);
  if (push != NULL && !is_native && !is_spared()) {
    spoil(push + 1, "\x0f\x1f\x00", 3);
    note((uint64_t)code, size, (uint64_t)push + 4, getenv("SPOIL_NOTHING") ? "488bec" : "0f1f00");
  }
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM* machine, char* options, void* reserved) {
  jvmtiEnv* agent;
  (*machine)->GetEnv(machine, (void**)&agent, JVMTI_VERSION_1_0);
  const jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = unlink_frame};
  (*agent)->AddCapabilities(agent,
                            &(jvmtiCapabilities){.can_generate_compiled_method_load_events = 1});
  (*agent)->SetEventCallbacks(agent, &callbacks, sizeof callbacks);
  return (*agent)->SetEventNotificationMode(agent, JVMTI_ENABLE, JVMTI_EVENT_COMPILED_METHOD_LOAD,
                                            NULL);
}
#endif
