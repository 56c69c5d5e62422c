// The guest's start, its ends, its signal handling and the helper that JIT code may call.

#include "emitters/guest/host.hpp"

#include "emitters/guest/stub_writer.hpp"

#include <fmt/format.h>

namespace jitrig::guest {

namespace {

/// More than any ABI lets a callee write above the stack pointer, where the arguments are.
constexpr std::int32_t room_for_callee = 256;
constexpr std::size_t sigaction_size = 64;

void add_start(Workshop& shop) {
  const std::unique_ptr<Assembler> assembler = shop.target.assembler(text_base);
  std::vector<DwarfRegister> seeded = assembler->roles().integer_saves;
  const std::vector<DwarfRegister>& floating = assembler->roles().floating_saves;
  seeded.insert(seeded.end(), floating.begin(), floating.end());
  if (!shop.abi.has_register_windows) {
    seeded.push_back(shop.abi.frame_pointer);
  }
  const auto write = [&shop, pool = RegisterPool::distinct(shop, seeded)](Routine& routine) {
    Assembler& code = routine.code();
    code.prologue({});
    code.frame_event(FrameEvent::Kind::undefined, shop.abi.return_column);
    code.add_constant(shop.abi.stack_pointer, shop.abi.stack_pointer, -room_for_callee);
    code.frame_event(FrameEvent::Kind::def_cfa_offset, 0,
                     shop.abi.entry_cfa_offset() + room_for_callee);
    routine.load_pool(pool);
    routine.end_prologue();
    if (shop.uses_signals) {
      routine.note("  catch_signal()");
      code.call(shop.address_of("catch_signal"));
    }
    routine.note("  main()");
    code.call(shop.address_of("main"));
    routine.note("  quit()");
    code.call(shop.address_of("quit"));
    code.illegal_instruction();
  };
  add_host_routine(shop, "_start", Role::host, write);
}

void add_exit(Workshop& shop, const std::string& name, int status) {
  add_host_routine(shop, name, Role::host, [&shop, status](Routine& routine) {
    Assembler& code = routine.code();
    code.prologue({});
    routine.end_prologue();
    routine.note(fmt::format("  exit({})", status));
    code.load_constant(routine.value(), static_cast<std::uint64_t>(status));
    code.system_call(shop.target.kernel.exit_group, {});
    code.illegal_instruction();
  });
}

void add_signal_return(Workshop& shop, const std::string& handler) {
  add_host_routine(shop, "__restore_rt", Role::signal_return, [&shop, handler](Routine& routine) {
    const LinuxFacts& kernel = shop.target.kernel;
    routine.code().prologue({});
    if (!kernel.restorer_entry.empty()) {
      routine.code().emit(kernel.restorer_entry);
    }
    for (const FrameEvent& event : kernel.restorer_rows) {
      routine.code().frame_event(event.kind, event.reg, event.value, event.expression);
    }
    if (!kernel.restorer_entry.empty()) {
      routine.code().call(shop.address_of(handler));
    }
    for (const Bytes& instruction : kernel.restorer_code) {
      routine.code().emit(instruction);
    }
    if (kernel.restorer_code.empty()) {
      routine.code().system_call(kernel.rt_sigreturn, {});
    }
    routine.function().has_rows = !kernel.restorer_rows.empty();
    routine.function().is_signal_frame = routine.function().has_rows;
    routine.function().return_column = kernel.restorer_return_column;
  });
}

Address add_sigaction(Workshop& shop, const std::string& handler) {
  const LinuxFacts& kernel = shop.target.kernel;
  const std::size_t word = shop.abi.address_size;
  const Address action = shop.data.add(Bytes(sigaction_size));
  // Where the ABI has function descriptors, the kernel takes the handler's from here.
  const Address descriptor = shop.data.add(Bytes(3 * word));
  const auto handler_code = [&shop, handler] { return shop.address_of(handler); };
  shop.data.fill_later(descriptor, word, handler_code);
  shop.data.fill_later(action + kernel.handler_offset, word, [&shop, descriptor, handler_code] {
    return shop.abi.has_function_descriptors ? descriptor : handler_code();
  });
  shop.data.fill_later(action + kernel.flags_offset, kernel.flags_size, [&kernel] {
    return kernel.sa_siginfo | (kernel.restorer_offset ? kernel.sa_restorer : 0);
  });
  if (kernel.restorer_offset) {
    shop.data.fill_later(action + *kernel.restorer_offset, word,
                         [&shop] { return shop.address_of("__restore_rt"); });
  }
  return action;
}

void add_signal_handling(Workshop& shop) {
  const LinuxFacts& kernel = shop.target.kernel;
  add_idle_function(shop, "signal_handler");
  const std::string& chosen = shop.program.signal_handler;
  const std::string handler = chosen.empty() ? "signal_handler" : chosen;
  if (!shop.is_declared(handler)) {
    throw ProgramError({}, fmt::format("there is no function '{}' to handle the signal", handler));
  }
  const bool enters_restorer = !kernel.restorer_entry.empty();
  if (kernel.restorer_offset || kernel.restorer_is_argument || enters_restorer) {
    add_signal_return(shop, handler);
  }
  const Address action = add_sigaction(shop, enters_restorer ? "__restore_rt" : handler);
  const auto write = [&shop, &kernel, action](Routine& routine) {
    std::vector<std::uint64_t> arguments{action, 0};
    if (kernel.restorer_is_argument) {
      arguments.push_back(shop.address_of("__restore_rt") - shop.abi.return_address_offset);
    }
    arguments.push_back(kernel.sigset_size);
    routine.code().prologue({.calls = true});
    routine.end_prologue();
    routine.note("  sigaction(SIGALRM, &action)");
    routine.code().load_constant(routine.value(), alarm_signal);
    routine.code().system_call(kernel.rt_sigaction, arguments);
    routine.code().leave_and_return();
  };
  add_host_routine(shop, "catch_signal", Role::host, write);
}

} // namespace

/// It has a saved register too, so that a backtrace from it proves something.
void add_idle_function(Workshop& shop, const std::string& name) {
  const FrameRequest request{
      .saves = {shop.target.assembler(text_base)->roles().integer_saves.at(0)}, .locals = 16};
  add_host_routine(shop, name, Role::host,
                   [request, pool = RegisterPool::distinct(shop, request.saves)](Routine& routine) {
                     routine.enter(request);
                     routine.load_pool(pool);
                     routine.end_prologue();
                     routine.note("  return value");
                     routine.return_value();
                   });
}

void add_host_functions(Workshop& shop) {
  shop.uses_signals |= !shop.program.signal_handler.empty();
  add_start(shop);
  add_idle_function(shop, "helper");
  add_exit(shop, "quit", 0);
  add_exit(shop, "wrong_result", wrong_result_status);
  add_jit_services(shop);
  add_jit_descriptor(shop, "");
  if (shop.uses_signals) {
    add_signal_handling(shop);
  }
}

} // namespace jitrig::guest
