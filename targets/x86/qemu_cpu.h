// Where QEMU keeps this CPU's state. Part of harness/plugin/qemu/bridge.c.
#ifdef TARGET_I386

static const void* register_place(CPUArchState* env, unsigned number) {
#ifdef TARGET_X86_64
  static const int in_dwarf_order[] = {R_EAX, R_EDX, R_ECX, R_EBX, R_ESI, R_EDI, R_EBP, R_ESP};
  return number < 16 ? &env->regs[number < 8 ? in_dwarf_order[number] : number] : NULL;
#else
  return number < 8 ? &env->regs[number] : NULL;
#endif
}

static uint64_t resume_pc(CPUArchState* env) { return env->eip; }

#ifdef TARGET_X86_64
#define KERNEL_HELPERS TARGET_VSYSCALL_PAGE
#endif

#endif
