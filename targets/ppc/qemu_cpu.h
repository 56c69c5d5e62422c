// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#ifdef TARGET_PPC

static const void* register_place(CPUArchState* env, unsigned number) {
  if (number - 32 < 32) {
    return cpu_fpr_ptr(env, number - 32);
  }
  return number < 32    ? &env->gpr[number]
         : number == 65 ? &env->lr
         : number == 66 ? &env->ctr
                        : NULL;
}

static uint64_t resume_pc(CPUArchState* env) { return env->nip; }

// The whole condition register is 64, or goes by the number of cr2.
#define COMPUTED_REGISTER(env, number, value)                                                      \
  (((number) == 64 || (number) == 70) && (*(value) = ppc_get_cr(env), true))

// QEMU keeps each as one number, whose most significant byte a big-endian store puts first.
static size_t read_vector(CPUArchState* env, unsigned number, uint8_t* into, size_t room) {
  if (number - 77 >= 32 || room < 16) {
    return 0;
  }
  for (unsigned index = 0; index < 16; ++index) {
    into[index] = cpu_avr_ptr(env, number - 77)->VsrB(TARGET_BIG_ENDIAN ? index : 15 - index);
  }
  return 16;
}
#define READ_VECTOR read_vector
#endif
