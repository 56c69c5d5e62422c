// A JIT that gives libgcc a table, and makes the mistake that its argument names.
//
//   cc examples/faults/register_frame.c -o jit && jitrig check -- ./jit table-changed

#include "jit.h"

void __register_frame(void* table);
void __deregister_frame(void* table);

int main(int argc, char** argv) {
  choose_fault(argc, argv);
  void* code = generate();
  struct eh_frame table = table_for(code, sizeof machine_code);
  if (fault("unterminated-table")) {
    table.terminator = 0xdeadbeef; // Never written, so it is whatever the buffer held.
  }
  __register_frame(&table);
  run(code);
  if (fault("table-changed")) {
    table = table_for(generate(), sizeof machine_code); // The buffer is used again too soon.
  }
  __deregister_frame(&table);
  return 0;
}
