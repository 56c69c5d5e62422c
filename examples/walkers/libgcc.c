// libgcc's unwinder as a walker. LLVM's libunwind and nongnu's have the same interface, so this
// walks with whichever the loader finds first.
//
//   gcc -O2 -shared -fPIC -funwind-tables libgcc.c -o libgcc-walker.so
//   jitrig check --walker walk --env LD_PRELOAD=$PWD/libgcc-walker.so --function 'GLOB' -- PROGRAM

#include <unwind.h>

struct trace {
  void** pcs;
  int count;
  int max;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context* frame, void* opaque) {
  struct trace* trace = opaque;
  if (trace->count == trace->max) {
    return _URC_END_OF_STACK;
  }
  trace->pcs[trace->count++] = (void*)_Unwind_GetIP(frame);
  return _URC_NO_REASON;
}

// It starts in its own frame and crosses the signal's, so it needs no context.
int walk(void** pcs, int max, void* ucontext) {
  (void)ucontext;
  struct trace trace = {pcs, 0, max};
  _Unwind_Backtrace(add_frame, &trace);
  return trace.count;
}
