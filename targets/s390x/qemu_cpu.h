// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#ifdef TARGET_S390X

static const void* register_place(CPUArchState* env, unsigned number) {
  if (number - 16 < 16) {
    // In each half, DWARF numbers the even ones first.
    const unsigned index = number - 16;
    return get_freg(env, (index & 8) + (index & 3) * 2 + (index >> 2 & 1));
  }
  return number < 16 ? &env->regs[number] : NULL;
}

static uint64_t resume_pc(CPUArchState* env) { return env->psw.addr; }

#endif
