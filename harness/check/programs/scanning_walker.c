// A walker for freestanding.S on any target. It takes for the caller the first address within
// _start that it finds in the signal's context, or on the stack above that.
int walk(void** pcs, int max, void* ucontext) {
  const unsigned long* word = ucontext;
  // A register may hold _start itself, with or without a mode bit.
  while (*word + LINK_OFFSET - (START + 2) >= END - (START + 2)) {
    ++word;
  }
  pcs[0] = (void*)(*word + ERROR);
  return max > 0;
}
