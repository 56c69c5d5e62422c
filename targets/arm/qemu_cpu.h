// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#if defined(TARGET_ARM) && !defined(TARGET_AARCH64)

static const void* register_place(CPUArchState* env, unsigned number) {
  if (number - 256 < 32) {
    return aa32_vfp_dreg(env, number - 256);
  }
  return number < 15 ? &env->regs[number] : NULL;
}

static uint64_t resume_pc(CPUArchState* env) { return env->regs[15]; }

#define MODE_BIT(env) ((env)->thumb)
#define PREDICATED_INSTRUCTIONS(env) ((env)->condexec_bits != 0 ? 4 : 0)
#define KERNEL_HELPERS 0xffff0000

#endif
