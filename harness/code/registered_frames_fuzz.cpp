#include "harness/code/made_object.hpp"
#include "harness/code/sources/registered_frames.hpp"

// The input is a process's memory, whose start is passed to each function that takes a table.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace jitrig;
  constexpr Address table = 0x10000;
  const Abi& abi = *find_abi(size % 2 == 0 ? "x86_64" : "ppc");
  const std::array memory{MemoryPiece{table, {data, data + size}}};
  RegisterSet registers;
  registers.set(abi.slot_of(abi.argument_registers.at(0)), table);
  RecordedMachine machine(0, registers, memory);
  for (const char* name :
       {"__register_frame", "__register_frame_table", "__unw_add_dynamic_fde", "_U_dyn_register"}) {
    CodeMap code;
    RegisteredFrames source(
        abi, code, {[](const auto&, Memory&) {}, [](CodeUnit&) {}, [](const SourceFault&) {}});
    const CodeUnit library(make_object(abi, {.name = name, .address = 0x1000, .size = 4}),
                           "library", Origin::file);
    source.on_hook(source.on_file_loaded(library).at(0), machine);
    source.verify_all(machine);
  }
  return 0;
}
