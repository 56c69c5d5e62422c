// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#ifdef TARGET_AARCH64

#include "target/arm/cpu-features.h"

static const void* register_place(CPUArchState* env, unsigned number) {
  if (number - 64 < 32) {
    return aa64_vfp_qreg(env, number - 64);
  }
  return number < 32 ? &env->xregs[number] : NULL;
}

static uint64_t resume_pc(CPUArchState* env) { return env->pc; }

static bool vector_granules(CPUArchState* env, uint64_t* value) {
  if (!cpu_isar_feature(aa64_sve, env_archcpu(env))) {
    return false;
  }
  *value = 2 * (uint64_t)sve_vq(env);
  return true;
}

#define COMPUTED_REGISTER(env, number, value) ((number) == 46 && vector_granules(env, value))

#endif
