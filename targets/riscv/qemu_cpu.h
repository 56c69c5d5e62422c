// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#ifdef TARGET_RISCV

static const void* register_place(CPUArchState* env, unsigned number) {
  if (number - 32 < 32) {
    return &env->fpr[number - 32];
  }
  return number < 32 ? &env->gpr[number] : NULL;
}

static uint64_t resume_pc(CPUArchState* env) { return env->pc; }

// vlenb
#define COMPUTED_REGISTER(env, number, value)                                                      \
  ((number) == 7202 && (*(value) = riscv_cpu_cfg(env)->vlenb, true))

#endif
