#include "emitters/guest/stub_writer.hpp"

#include "emitters/guest/managed_writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

namespace jitrig::guest {

namespace {

/// A statement as a line of source, for `list`.
std::string statement_text(const Statement& statement) {
  std::vector<std::string> parts;
  const auto say = [&](bool applies, const std::string& text) {
    if (applies) {
      parts.push_back(text);
    }
  };
  say(statement.set.has_value(), fmt::format("value = {}", statement.set.value_or(0)));
  say(statement.add != 0, fmt::format("value += {}", statement.add));
  say(statement.grow != 0, fmt::format("grow({})", statement.grow));
  say(statement.allocate != 0, fmt::format("alloca({})", statement.allocate));
  say(statement.signal, "raise(SIGALRM)");
  say(!statement.call.empty(), fmt::format("value = {}(value)", statement.call));
  say(statement.repeat > 1, fmt::format("repeat {} times", statement.repeat));
  say(statement.exit == Exit::ret, "return value");
  say(statement.exit == Exit::tail_call, fmt::format("return {}(value)", statement.destination));
  say(statement.exit == Exit::jump, "goto " + statement.destination);
  say(statement.exit == Exit::resume, "resume");
  say(statement.exit == Exit::trap, "trap");
  say(statement.exit == Exit::start_fiber, "start the fiber " + statement.destination);
  say(statement.exit == Exit::switch_stacks, "switch");
  say(parts.empty(), "work");
  const char* condition = statement.when == Condition::zero      ? "if (value == 0) "
                          : statement.when == Condition::nonzero ? "if (value != 0) "
                                                                 : "";
  return fmt::format("  {}{}", condition, fmt::join(parts, ", "));
}

class StubWriter {
public:
  StubWriter(Workshop& shop, Routine& routine, const Function& function, const FramePlan& plan)
      : shop_(shop), routine_(routine), code_(routine.code()), function_(function),
        stub_(std::get<Stub>(function.code)), plan_(plan), next_counter_(plan.first_counter) {}

  void write(const RegisterPool& pool) {
    const std::uint32_t first = stub_.body.empty() ? 0 : stub_.body.front().line;
    line_ = function_.line != 0 ? function_.line : std::max(first, 1U);
    routine_.line(line_, "function " + function_.name);
    if (stub_.parent.empty()) {
      routine_.enter(plan_.request);
      routine_.load_pool(pool);
      tell_activations_apart(pool);
    } else {
      code_.inherit_frame(plan_.request, plan_.grown);
      routine_.function().is_trace = true;
      routine_.function().signs_return_address = plan_.request.sign_return_address;
    }
    routine_.end_prologue();

    for (const Statement& statement : stub_.body) {
      write_statement(statement, false, &statement == &stub_.body.back());
    }
    if (stub_.body.empty()) {
      routine_.line(line_, "  return value");
    }
    if (falls_off_the_end()) {
      routine_.return_value();
    }
  }

private:
  void tell_activations_apart(const RegisterPool& pool) {
    bool recurses = false;
    for_each_statement(stub_.body, [&](const Statement& statement) {
      recurses |= statement.call == function_.name;
    });
    for (const auto& [reg, value] : pool.values) {
      if (recurses && !is_floating(code_.abi(), reg)) {
        code_.add(reg, routine_.value());
      }
    }
  }

  bool falls_off_the_end() const {
    if (stub_.body.empty()) {
      return true;
    }
    const Statement& last = stub_.body.back();
    return last.exit == Exit::none || last.when != Condition::always ||
           (last.exit == Exit::jump && resumes(last.destination));
  }

  bool resumes(const std::string& trace) const {
    bool found = false;
    for_each_statement(std::get<Stub>(shop_.find_unit(trace)->source->code).body,
                       [&](const Statement& each) { found |= each.exit == Exit::resume; });
    return found;
  }

  /// `guarded` when some paths do not run it exactly once.
  void write_statement(const Statement& statement, bool guarded, bool is_last) {
    const std::uint32_t line = line_ = statement.line != 0 ? statement.line : line_;
    const std::string text = statement_text(statement);
    routine_.line(line, text);

    const Label skip = routine_.skip_unless(statement.when);
    guarded |= statement.when != Condition::always;

    const std::uint64_t start = code_.offset();
    routine_.change_value(statement.set, statement.add);
    for (unsigned i = 0; i < statement.nops; ++i) {
      code_.nop();
    }
    change_stack(statement, guarded);
    if (statement.signal) {
      raise_signal();
    }
    call(statement);
    write_body(statement, guarded, line);
    leave(statement, is_last && !guarded);
    if (code_.offset() == start) {
      code_.nop();
    }
    code_.bind(skip);
  }

  void change_stack(const Statement& statement, bool guarded) {
    if (statement.grow != 0) {
      if (guarded) {
        throw std::invalid_argument("'grow' cannot be in a loop or under a condition");
      }
      const std::int32_t bytes = aligned_growth(code_.abi(), statement.grow);
      code_.grow_frame(bytes);
      grown_ += bytes;
    }
    if (statement.allocate != 0) {
      code_.load_constant(routine_.temporary(),
                          align_up(statement.allocate, code_.abi().stack_alignment));
      code_.allocate(routine_.temporary());
    }
  }

  void raise_signal() {
    code_.store_word(routine_.value(), routine_.local(parked_value_local));
    code_.system_call(shop_.target.kernel.getpid, {});
    code_.system_call(shop_.target.kernel.kill, std::array{alarm_signal});
    code_.load_word(routine_.value(), routine_.local(parked_value_local));
  }

  void call(const Statement& statement) {
    if (statement.call.empty()) {
      return;
    }
    require_no_stack_arguments(shop_, statement.call);
    const Address callee = shop_.address_of(statement.call);
    code_.pass_argument();
    if (statement.indirect || needs_own_address(statement.call)) {
      code_.load_constant(routine_.temporary(), callee);
      code_.call_register(routine_.temporary());
    } else {
      code_.call(callee);
    }
    if (statement.exit != Exit::never) {
      code_.receive_result();
    }
  }

  /// Compiled code may find its globals from the register that it was called through, and code at
  /// a fixed address may be out of a direct call's reach.
  bool needs_own_address(const std::string& name) const {
    const Unit* unit = shop_.find_unit(name);
    if (unit == nullptr || function_.address) {
      return true;
    }
    return unit->source != nullptr &&
           (unit->source->address || std::holds_alternative<CompiledCode>(unit->source->code));
  }

  void write_body(const Statement& statement, bool guarded, std::uint32_t line) {
    const bool loops = statement.repeat > 1;
    const bool in_memory = counts_in_memory(statement);
    const int local = in_memory ? next_counter_++ : 0;
    const DwarfRegister counter = routine_.spare();
    const Label top = code_.new_label();
    if (loops) {
      code_.load_constant(counter, statement.repeat);
    }
    code_.bind(top);
    if (in_memory) {
      code_.store_word(counter, routine_.local(local));
    }
    for (const Statement& inner : statement.body) {
      write_statement(inner, guarded || loops, false);
    }
    if (loops) {
      routine_.line(line_ = line, statement_text(statement));
      if (in_memory) {
        code_.load_word(counter, routine_.local(local));
      }
      code_.add_constant(counter, counter, -1);
      code_.branch_unless_zero(counter, top);
    }
  }

  void leave(const Statement& statement, bool ends_code) {
    switch (statement.exit) {
    case Exit::none:
      break;
    case Exit::ret:
      routine_.return_value();
      break;
    case Exit::tail_call:
      if (find_managed(shop_, statement.destination) != nullptr) {
        throw std::invalid_argument("managed code cannot be entered by a tail call");
      }
      code_.leave_and_jump(shop_.address_of(statement.destination));
      break;
    case Exit::jump:
      jump_to_trace(statement.destination);
      break;
    case Exit::resume:
      resume_parent(ends_code);
      break;
    case Exit::start_fiber:
      start_fiber(statement);
      break;
    case Exit::switch_stacks:
      code_.load_constant(routine_.temporary(), shop_.fiber_memory);
      code_.load_word(routine_.spare(), {routine_.temporary()});
      park();
      code_.resume_frame(routine_.spare());
      routine_.return_value();
      break;
    case Exit::trap:
      code_.illegal_instruction();
      break;
    case Exit::never:
      if (statement.call.empty()) {
        throw std::invalid_argument("'no_return' needs a call");
      }
      break;
    }
  }

  /// With the fibers' memory in the temporary.
  void park() {
    code_.park_frame();
    code_.store_word(code_.abi().stack_pointer, {routine_.temporary()});
  }

  /// If the fiber's function returns, the frame that is parked goes on.
  void start_fiber(const Statement& statement) {
    constexpr std::size_t room_above = 512;
    const Abi& abi = code_.abi();
    code_.load_constant(routine_.temporary(), shop_.fiber_memory);
    park();
    code_.load_constant(
        routine_.spare(),
        align_up(shop_.fiber_memory + fiber_memory_size - room_above, abi.stack_alignment) -
            static_cast<Address>(abi.stack_bias));
    code_.add_constant(abi.stack_pointer, routine_.spare(), 0);
    code_.frame_event(FrameEvent::Kind::remember_state);
    if (statement.ends_walk) {
      code_.frame_event(FrameEvent::Kind::undefined, abi.return_column);
    }
    call({.call = statement.destination});
    code_.load_constant(routine_.temporary(), shop_.fiber_memory);
    code_.load_word(routine_.spare(), {routine_.temporary()});
    code_.resume_frame(routine_.spare());
    code_.frame_event(FrameEvent::Kind::restore_state);
    routine_.return_value();
  }

  void jump_to_trace(const std::string& trace) {
    code_.jump(shop_.address_of(trace));
    if (entered_.insert(trace).second) {
      routine_.mark(resume_mark(function_.name, trace));
    } else if (resumes(trace)) {
      throw std::invalid_argument(
          fmt::format("'{}' resumes its parent, so only one jump may lead to it", trace));
    }
  }

  void resume_parent(bool ends_code) {
    if (stub_.parent.empty()) {
      throw std::invalid_argument("only a trace, which has a 'parent', can resume");
    }
    if (grown_ != 0) {
      code_.grow_frame(-grown_);
    }
    code_.jump(shop_.mark(
        resume_mark(stub_.parent, stub_.parent == interpreter_name ? "" : function_.name)));
    if (grown_ != 0 && !ends_code) {
      code_.grow_frame(grown_); // Never runs, but gives the code that follows its rows back.
    }
  }

  Workshop& shop_;
  Routine& routine_;
  Assembler& code_;
  const Function& function_;
  const Stub& stub_;
  const FramePlan& plan_;
  int next_counter_;
  std::uint32_t line_ = 0;
  std::int32_t grown_ = 0;
  std::set<std::string> entered_;
};

} // namespace

void write_stub(Workshop& shop, Routine& routine, const Function& function, const FramePlan& plan,
                const RegisterPool& pool) {
  StubWriter(shop, routine, function, plan).write(pool);
}

std::string resume_mark(std::string_view parent, std::string_view child) {
  return fmt::format("{} after {}", parent, child);
}

} // namespace jitrig::guest
