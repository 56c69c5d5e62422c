// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#ifdef TARGET_SPARC64

static const void* register_place(CPUArchState* env, unsigned number) {
  return number < 8 ? &env->gregs[number] : number < 32 ? &env->regwptr[number - 8] : NULL;
}

static uint64_t resume_pc(CPUArchState* env) { return env->pc; }

/// `index` counts from the current window's o0, on into the windows of its callers.
static uint64_t window_register(CPUArchState* env, unsigned index) {
  const unsigned in_all = 16 * env->nwindows;
  const unsigned place = 16 * env->cwp + index;
  // Only the current window can reach past the end without wrapping.
  return env->regbase[index < 24 || place < in_all ? place : place - in_all];
}

static void show_windows(CPUArchState* env, uint64_t start, uint8_t* copy, size_t size) {
  for (unsigned first = 0; first <= 16 * env->canrestore; first += 16) {
    const uint64_t area = window_register(env, first + WREG_SP) + TARGET_STACK_BIAS;
    if (area - start >= size && start - area >= 16 * 8) {
      continue;
    }
    for (unsigned index = 0; index < 16; ++index) {
      const uint64_t value = window_register(env, first + WREG_L0 + index);
      const uint64_t offset = area + 8 * index - start;
      if (size >= 8 && offset <= size - 8) {
        stq_be_p(copy + offset, value);
        continue;
      }
      for (unsigned byte = 0; byte < 8; ++byte) {
        if (offset + byte < size) {
          copy[offset + byte] = value >> (56 - 8 * byte);
        }
      }
    }
  }
}

#define WINDOW_POINTER(env) (&(env)->regwptr)
#define IS_IN_WINDOW(number) ((number) >= 8)
#define SHOW_WINDOWS show_windows

#endif
