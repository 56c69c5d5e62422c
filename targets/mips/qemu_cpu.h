// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#ifdef TARGET_MIPS

static const void* register_place(CPUArchState* env, unsigned number) {
  if (number - 32 < 32) {
    return &env->active_fpu.fpr[number - 32];
  }
  return number < 32 ? &env->active_tc.gpr[number] : NULL;
}

/// In a delay slot, that of the branch.
static uint64_t resume_pc(CPUArchState* env) { return exception_resume_pc(env); }

#define IN_DELAY_SLOT(env) (((env)->hflags & MIPS_HFLAG_BMASK) != 0)

#endif
