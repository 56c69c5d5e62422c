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

#endif
