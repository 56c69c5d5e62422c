// A unit for each of a program's functions, and the interpreter that enters them.

#include "emitters/guest/host.hpp"
#include "emitters/guest/managed_writer.hpp"
#include "emitters/guest/stub_writer.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::guest {

namespace {

Bytes piece_bytes(const Workshop& shop, const Target& target, const RawCode::Piece& piece,
                  Address origin) {
  using Kind = RawCode::Piece::Kind;
  if (piece.kind == Kind::bytes) {
    return piece.bytes;
  }
  const Address symbol = shop.address_of(piece.symbol);
  if (piece.kind == Kind::address) {
    Bytes word;
    append_unsigned(word, symbol, target.abi.address_size, target.abi.byte_order);
    return word;
  }
  const std::unique_ptr<Assembler> code = target.assembler(origin);
  code->prologue({});
  if (piece.kind == Kind::call) {
    code->call(symbol);
  } else {
    code->jump(symbol);
  }
  return code->finish().bytes;
}

Unit::Output place_raw_code(Workshop& shop, const Function& source, Address origin) {
  const auto& raw = std::get<RawCode>(source.code);
  const Target& target = shop.target_of(source);
  BuiltFunction function;
  function.name = source.name;
  function.file = file_of(source);
  function.address = origin;
  function.mode_bits = target.abi.mode_bits;
  function.events = raw.events;
  function.lines = raw.lines;
  for (const RawCode::Piece& piece : raw.pieces) {
    if (piece.line != 0) {
      function.lines.push_back({.at = function.code.size(), .line = piece.line});
    }
    const Bytes bytes = piece_bytes(shop, target, piece, origin + function.code.size());
    function.code.insert(function.code.end(), bytes.begin(), bytes.end());
    for (FrameEvent event : piece.events) {
      event.at += function.code.size();
      function.events.push_back(std::move(event));
    }
  }
  function.size = function.code.size();
  std::ranges::stable_sort(function.events, {}, &FrameEvent::at);
  std::ranges::stable_sort(function.lines, {}, &emit::Line::at);
  if (function.lines.empty() || function.lines.front().at != 0) {
    function.lines.insert(function.lines.begin(), {.line = std::max(source.line, 1U)});
  }
  for (const emit::Line& line : function.lines) {
    shop.sources[function.file].emplace(line.line, fmt::format("{}+{}", source.name, line.at));
  }
  // As after an assembler's last instruction, a directive at the very end describes no code.
  std::erase_if(function.events,
                [&](const FrameEvent& event) { return event.at == function.size; });
  return {function.code, {function}};
}

/// Keeps the room; the code is linked once everything has its address.
Unit::Output reserve_compiled_code(Workshop& shop, const CompiledCode& compiled, Address origin) {
  for (const auto& [name, offset] : compiled.exports) {
    shop.define(name, origin + offset);
  }
  return {.image = Bytes(compiled.size)};
}

void add_program_function(Workshop& shop, const Function& function, const FramePlan* plan) {
  Unit unit{.name = function.name,
            .role = function.is_host ? Role::host : Role::jit,
            .source = &function};
  if (const auto* compiled = std::get_if<CompiledCode>(&function.code)) {
    if (function.is_host) {
      throw ProgramError({.function = function.name}, "compiled code cannot be the host's");
    }
    for (const auto& [name, offset] : compiled->exports) {
      shop.declare(name);
    }
    unit.alignment = std::max(unit.alignment, compiled->alignment);
    unit.generate = [&shop, compiled](Address origin) {
      return reserve_compiled_code(shop, *compiled, origin);
    };
  } else if (const auto* stub = std::get_if<Stub>(&function.code)) {
    shop.declare(function.name);
    for_each_statement(stub->body, [&](const Statement& each) {
      shop.uses_signals |= each.signal;
      if (switches_stacks(each) && shop.fiber_memory == 0) {
        shop.fiber_memory = shop.data.add(Bytes(fiber_memory_size));
      }
    });
    const RegisterPool pool =
        stub->parent.empty() ? RegisterPool::distinct(shop, plan->request.saves) : RegisterPool{};
    unit.generate = [&shop, &function, frame = *plan, pool](Address origin) {
      Routine routine(shop, shop.target_of(function), function.name, file_of(function), origin);
      write_stub(shop, routine, function, frame, pool);
      return routine.finish();
    };
  } else if (std::holds_alternative<ManagedCode>(function.code)) {
    shop.declare(function.name);
    unit.generate = [&shop, &function](Address origin) {
      Routine routine(shop, shop.target_of(function), function.name, file_of(function), origin);
      write_managed(shop, routine, function);
      return routine.finish();
    };
  } else {
    shop.declare(function.name);
    unit.generate = [&shop, &function](Address origin) {
      return place_raw_code(shop, function, origin);
    };
  }
  shop.add_unit(std::move(unit));
}

bool uses_exceptions(const Function& function) {
  bool does = false;
  if (const auto* stub = std::get_if<Stub>(&function.code)) {
    for_each_statement(stub->body, [&](const Statement& each) {
      does |= each.throws || each.handling != Handling::none;
    });
  }
  return does;
}

/// Its argument points at three words: the code, its argument, and whether it is a trace.
void write_interpreter(Routine& routine, const FramePlan& plan, const RegisterPool& pool) {
  Assembler& code = routine.code();
  const Label trace = code.new_label();
  routine.enter(plan.request);
  routine.load_pool(pool);
  routine.end_prologue();
  routine.note("  code = request->code, value = request->argument");
  code.load_word(routine.temporary(), routine.word(routine.value(), 0));
  if (plan.has_traces) {
    code.load_word(routine.spare(), routine.word(routine.value(), 2));
  }
  code.load_word(routine.value(), routine.word(routine.value(), 1));
  if (plan.has_traces) {
    code.branch_unless_zero(routine.spare(), trace);
  }
  routine.note("  value = code(value)");
  routine.call_register(routine.temporary());
  code.nop(); // So that `finish` from JIT code ends within the line of the call.
  routine.note("  return value");
  routine.mark(resume_mark(interpreter_name, ""));
  routine.return_value();
  if (plan.has_traces) {
    routine.note("  goto code");
    code.bind(trace);
    code.jump_register(routine.temporary());
  }
}

} // namespace

void add_program_functions(Workshop& shop) {
  const auto plans = plan_frames(shop);
  for (const Function& function : shop.program.functions) {
    const auto plan = plans.find(function.name);
    add_program_function(shop, function, plan == plans.end() ? nullptr : &plan->second);
  }
  if (std::ranges::any_of(shop.program.functions, [](const Function& function) {
        return std::holds_alternative<ManagedCode>(function.code);
      })) {
    add_managed_runtime(shop);
  }
  if (std::ranges::any_of(shop.program.functions, uses_exceptions)) {
    add_thrower(shop);
  }
  const FramePlan& plan = plans.find(interpreter_name)->second;
  add_host_routine(shop, std::string(interpreter_name), Role::host,
                   [plan, pool = RegisterPool::distinct(shop, plan.request.saves)](
                       Routine& routine) { write_interpreter(routine, plan, pool); });
}

} // namespace jitrig::guest
