// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#ifdef TARGET_RISCV

#define SIGNAL_STUB_SIZE 8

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

static size_t read_vector(CPUArchState* env, unsigned number, uint8_t* into, size_t room) {
  const size_t size = riscv_cpu_cfg(env)->vlenb;
  if (number - 96 >= 32 || room < size) {
    return 0;
  }
  memcpy(into, (const uint8_t*)env->vreg + (number - 96) * size, size);
  return size;
}
#define READ_VECTOR read_vector
#endif
