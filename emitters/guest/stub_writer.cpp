#include "emitters/guest/stub_writer.hpp"

#include "emitters/guest/host.hpp"
#include "emitters/guest/managed_writer.hpp"
#include "emitters/guest/scopes.hpp"

#include <fmt/format.h>

#include <set>

namespace jitrig::guest {

namespace {

/// What a statement's code depends on, beside the frame and the scopes.
struct Surroundings {
  std::string file{}; ///< Empty for the function's own.
  std::uint32_t line = 0;
  std::optional<Label> inlined_end{};   ///< Where a return goes, in an inlined call.
  std::optional<std::size_t> handler{}; ///< An index into the cold parts.
};

/// Code that goes after the function's end: a cold statement, or a statement's handler.
struct ColdPart {
  const Statement* statement = nullptr;
  bool is_handler = false;
  Label start{};
  Label back{};
  Surroundings surroundings{};
  Scopes::Nest nest{};
  std::vector<std::size_t> handlers{}; ///< Those of the function whose landing pad it is.
};

class StubWriter {
public:
  StubWriter(Workshop& shop, Routine& routine, const Function& function, const FramePlan& plan)
      : shop_(shop), routine_(routine), code_(routine.code()), function_(function),
        stub_(std::get<Stub>(function.code)), plan_(plan), next_counter_(plan.first_counter) {}

  void write(const RegisterPool& pool) {
    const std::uint32_t first = stub_.body.empty() ? 0 : stub_.body.front().line;
    start_line(function_.line != 0 ? function_.line : std::max(first, 1U),
               "function " + function_.name);
    if (stub_.parent.empty()) {
      routine_.enter(plan_.request);
      routine_.load_pool(pool);
      tell_activations_apart(pool);
    } else {
      code_.inherit_frame(plan_.request, plan_.grown);
      routine_.function().is_trace = true;
      routine_.function().signs_return_address = plan_.request.sign_return_address;
    }
    scopes_.emplace(routine_, plan_.first_variable);
    if (stub_.parameter) {
      scopes_->let_parameter(*stub_.parameter);
    }
    routine_.end_prologue();

    for (const Statement& statement : stub_.body) {
      write_statement(statement, false, &statement == &stub_.body.back());
    }
    if (stub_.body.empty()) {
      start_line(0, "  return value");
    }
    if (falls_off_the_end()) {
      leave({.exit = Exit::ret}, true);
    }
    while (!unwritten_parts_.empty()) {
      const ColdPart& part = *unwritten_parts_.back();
      unwritten_parts_.pop_back();
      write_cold_part(part);
    }
    if (has_grown_ && !cold_parts_.empty()) {
      throw std::invalid_argument("'grow' does not go with cold code or a handler");
    }
    scopes_->finish();
  }

private:
  /// Zero continues the previous line.
  void start_line(std::uint32_t line, const std::string& text) {
    here_.line = line != 0 ? line : here_.line;
    routine_.line(here_.line, text, here_.file);
  }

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
    start_line(statement.line, statement_text(statement));
    const Label skip = routine_.skip_unless(statement.when);
    guarded |= statement.when != Condition::always;
    if ((statement.let || statement.move) &&
        (statement.is_cold || statement.when != Condition::always)) {
      throw std::invalid_argument("'let' and 'move' go in the 'body' of a statement that is cold "
                                  "or has a condition, not beside it");
    }
    if (statement.is_cold) {
      code_.branch(put_off(statement, false, skip).start);
    } else {
      write_work(statement, guarded, is_last && !guarded);
    }
    code_.bind(skip);
  }

  void write_work(const Statement& statement, bool guarded, bool ends_code) {
    const std::uint64_t start = code_.offset();
    routine_.change_value(statement.set, statement.add);
    for (unsigned i = 0; i < statement.nops; ++i) {
      code_.nop();
    }
    change_stack(statement, guarded);
    if (statement.signal) {
      raise_signal();
    }
    write_calls(statement, guarded);
    if (statement.let) {
      const bool is_known = statement.set && statement.call.empty() && statement.body.empty();
      scopes_->let(*statement.let,
                   is_known ? std::optional(*statement.set + statement.add) : std::nullopt);
    }
    if (statement.move) {
      scopes_->move(*statement.move);
    }
    leave(statement, ends_code);
    if (code_.offset() == start) {
      code_.nop();
    }
  }

  /// All that the statement's handler covers.
  void write_calls(const Statement& statement, bool guarded) {
    const Surroundings outside = here_;
    const Label handled = code_.new_label();
    if (statement.handling != Handling::none) {
      put_off(statement, true, handled);
      here_.handler = cold_parts_.size() - 1;
    }
    call(statement);
    if (statement.inlined) {
      write_inlined_call(statement, guarded);
    } else {
      write_body(statement, guarded, outside.line);
    }
    if (statement.throws) {
      throw_value();
    }
    here_.handler = outside.handler;
    code_.bind(handled);
    const bool binds = statement.let || statement.move;
    if (statement.handling != Handling::none || (binds && !statement.body.empty())) {
      start_line(outside.line, statement_text(statement));
      code_.nop();
    }
  }

  ColdPart& put_off(const Statement& statement, bool is_handler, Label back) {
    cold_parts_.push_back(
        {&statement, is_handler, code_.new_label(), back, here_, scopes_->nest()});
    unwritten_parts_.push_back(&cold_parts_.back());
    return cold_parts_.back();
  }

  void write_cold_part(const ColdPart& part) {
    const Statement& statement = *part.statement;
    here_ = part.surroundings;
    scopes_->resume(part.nest);
    start_line(0, statement_text(statement));
    code_.bind(part.start);
    for (const std::size_t handler : part.handlers) {
      routine_.function().handlers[handler].landing_pad = code_.offset();
    }
    if (part.is_handler) {
      code_.nop();
      write_block(statement.handler, true);
    } else {
      write_work(statement, true, false);
    }
    if (part.is_handler && statement.handling == Handling::cleans_up) {
      throw_value();
    }
    code_.branch(part.back);
  }

  void write_block(const std::vector<Statement>& body, bool guarded) {
    const bool has_variables = std::ranges::any_of(
        body, [](const Statement& each) { return each.let.has_value() || each.move.has_value(); });
    if (has_variables) {
      scopes_->enter({});
    }
    for (const Statement& inner : body) {
      write_statement(inner, guarded, false);
    }
    if (has_variables) {
      scopes_->leave();
    }
  }

  /// The call's line has code before the callee's and after it, as a real call's has.
  void write_inlined_call(const Statement& statement, bool guarded) {
    const InlinedCall& callee = *statement.inlined;
    const Surroundings caller = here_;
    scopes_->enter_inlined(
        {.name = callee.name, .call_line = caller.line, .call_file = caller.file},
        callee.parameter);
    here_ = {callee.file == routine_.function().file ? "" : callee.file, std::max(callee.line, 1U),
             code_.new_label(), caller.handler};
    for (const Statement& inner : statement.body) {
      write_statement(inner, guarded, false);
    }
    if (statement.body.empty()) {
      write_statement({}, guarded, false);
    }
    scopes_->leave();
    code_.bind(*here_.inlined_end);
    here_ = caller;
    start_line(0, statement_text(statement));
    code_.nop();
  }

  void throw_value() { call({.call = std::string(thrower_name)}); }

  void change_stack(const Statement& statement, bool guarded) {
    if (statement.grow != 0) {
      if (guarded) {
        throw std::invalid_argument("'grow' cannot be in a loop or under a condition");
      }
      const std::int32_t bytes = aligned_growth(code_.abi(), statement.grow);
      code_.grow_frame(bytes);
      grown_ += bytes;
      has_grown_ = true;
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
    const std::uint64_t start = code_.offset();
    code_.pass_argument();
    if (statement.indirect || needs_own_address(statement.call)) {
      code_.load_constant(routine_.temporary(), callee);
      code_.call_register(routine_.temporary());
    } else {
      code_.call(callee);
    }
    if (here_.handler) {
      cover(start, cold_parts_[*here_.handler]);
    }
    if (statement.exit != Exit::never) {
      code_.receive_result();
    }
  }

  void cover(std::uint64_t start, ColdPart& pad) {
    using Kind = emit::ExceptionHandler::Kind;
    std::vector<emit::ExceptionHandler>& handlers = routine_.function().handlers;
    pad.handlers.push_back(handlers.size());
    handlers.push_back(
        {.calls = {start, code_.offset()},
         .kind = pad.statement->handling == Handling::catches ? Kind::catch_all : Kind::clean_up});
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
    write_block(statement.body, guarded || loops);
    if (loops) {
      start_line(line, statement_text(statement));
      if (in_memory) {
        code_.load_word(counter, routine_.local(local));
      }
      code_.add_constant(counter, counter, -1);
      code_.branch_unless_zero(counter, top);
    }
  }

  void leave(const Statement& statement, bool ends_code) {
    const bool stays = statement.exit == Exit::none || statement.exit == Exit::trap ||
                       statement.exit == Exit::never;
    if (stays) {
      write_exit(statement, ends_code);
    } else if (!here_.inlined_end) {
      scopes_->hide_variables();
      write_exit(statement, ends_code);
      scopes_->resume(scopes_->nest());
    } else if (statement.exit == Exit::ret) {
      code_.branch(*here_.inlined_end);
    } else {
      throw std::invalid_argument("an inlined function can only return, trap or never return");
    }
  }

  void write_exit(const Statement& statement, bool ends_code) {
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
  Surroundings here_;
  std::optional<Scopes> scopes_; ///< Once there is a frame.
  std::deque<ColdPart> cold_parts_;
  /// The newest goes first, so that a landing pad comes after all the code that it covers.
  std::vector<const ColdPart*> unwritten_parts_;
  std::int32_t grown_ = 0;
  bool has_grown_ = false;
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
