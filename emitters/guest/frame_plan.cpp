#include "emitters/guest/frame_plan.hpp"

#include "emitters/guest/scopes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace jitrig::guest {

namespace {

/// What `Assembler::locals` promises to reach.
constexpr int reachable_locals = 256;
constexpr std::int64_t max_growth = std::int64_t{1} << 30U;

bool makes_call(const Statement& statement) {
  return !statement.call.empty() || statement.throws || statement.handling == Handling::cleans_up;
}

FrameRequest request_for(const FrameShape& shape, const Target& target) {
  const std::unique_ptr<Assembler> assembler = target.assembler(text_base);
  const RegisterRoles& roles = assembler->roles();
  FrameRequest request{
      .frame_pointer = shape.frame_pointer,
      .locals = static_cast<std::uint32_t>(align_up(shape.locals, target.abi.address_size)),
      .sign_return_address = shape.sign_return_address && target.abi.signature_bits != 0};
  const auto take = [&](const std::vector<DwarfRegister>& offered, unsigned count) {
    for (std::size_t i = 0; i < offered.size(); ++i) {
      if (i < count || std::ranges::count(shape.registers, offered[i]) != 0) {
        request.saves.push_back(offered[i]);
      }
    }
  };
  take(roles.integer_saves, shape.saves);
  take(roles.floating_saves, shape.floating_saves);
  for (const DwarfRegister reg : shape.registers) {
    if (std::ranges::count(request.saves, reg) == 0) {
      throw std::invalid_argument(fmt::format("{} is not a register that a stub can save on {}",
                                              target.abi.register_name(reg), target.abi.name));
    }
  }
  return request;
}

class FramePlanner {
public:
  explicit FramePlanner(const Workshop& shop) : shop_(shop) {}

  std::map<std::string, FramePlan, std::less<>> plan() {
    for (const Function& function : shop_.program.functions) {
      const auto* stub = std::get_if<Stub>(&function.code);
      if (stub != nullptr && !stub->parent.empty()) {
        traces_[function.name] = &function;
      }
    }
    plan_interpreter();
    for (const Function& function : shop_.program.functions) {
      const auto* stub = std::get_if<Stub>(&function.code);
      if (stub != nullptr && stub->parent.empty()) {
        FrameShape shape = stub->frame;
        shape.saves = std::max(shape.saves, room_for_variables(*stub).registers);
        begin_family(function.name, shape, shop_.target_of(function));
        add_member(function, {});
        end_family();
      }
    }
    for (const auto& [name, trace] : traces_) {
      if (!plans_.contains(name)) {
        throw ProgramError({.function = name},
                           fmt::format("nothing enters this trace: its parent '{}' must be a stub "
                                       "that jumps to it",
                                       std::get<Stub>(trace->code).parent));
      }
    }
    require_alike_switches();
    return std::move(plans_);
  }

private:
  void require_alike_switches() const {
    for (const auto& [name, plan] : plans_) {
      if (!switches_.empty() && plan.request.frame_pointer) {
        throw ProgramError(
            {.function = name},
            "a switch keeps no frame pointer, so no function beside one may have any");
      }
    }
    for (const std::string& name : switches_) {
      const FrameRequest& own = plans_.at(name).request;
      const FrameRequest& first = plans_.at(switches_.front()).request;
      if (own.saves != first.saves || own.locals != first.locals ||
          own.sign_return_address != first.sign_return_address) {
        throw ProgramError(
            {.function = name},
            fmt::format("it returns from the frame of '{}', so it needs the same 'frame'",
                        switches_.front()));
      }
    }
  }

  void plan_interpreter() {
    const std::string name(interpreter_name);
    begin_family(name, shop_.program.interpreter, shop_.target);
    request_.calls = true;
    FramePlan& plan = plans_[name];
    members_.push_back(&plan);
    for (const auto& [trace_name, trace] : traces_) {
      if (std::get<Stub>(trace->code).parent == name) {
        plan.has_traces = true;
        add_member(*trace, {});
      }
    }
    end_family();
  }

  void begin_family(const std::string& name, const FrameShape& shape, const Target& target) {
    family_target_ = &target;
    members_.clear();
    try {
      request_ = request_for(shape, target);
    } catch (const std::invalid_argument& error) {
      throw ProgramError({.function = name}, error.what());
    }
  }

  void end_family() {
    for (FramePlan* member : members_) {
      member->request = request_;
    }
  }

  void add_member(const Function& function, const FramePlan& on_entry) {
    if (&shop_.target_of(function) != family_target_) {
      throw ProgramError({.function = function.name},
                         "a trace must use the instruction set of its parent");
    }
    FramePlan& plan = plans_[function.name] = on_entry;
    members_.push_back(&plan);
    const Stub& stub = std::get<Stub>(function.code);
    const std::vector<Statement>& body = stub.body;
    plan.first_variable = add_needs(function.name, body, plan.first_counter);
    const int locals_used = add_variables(function.name, stub, plan.first_variable);

    std::int64_t grown = plan.grown;
    for_each_statement(body, [&](const Statement& statement) {
      grown += aligned_growth(shop_.abi, statement.grow);
      if (grown < 0 || grown > max_growth) {
        throw ProgramError({.function = function.name},
                           "'grow' must leave the frame between its first size and 1 GiB more");
      }
      if (switches_stacks(statement)) {
        if (grown != 0) {
          throw ProgramError({.function = function.name}, "a frame that has grown cannot switch");
        }
        request_.calls = true;
        switches_.push_back(function.name);
      }
      if (statement.exit == Exit::jump) {
        plan.has_traces = true;
        enter_trace(function.name, statement.destination,
                    {.grown = static_cast<std::uint32_t>(grown), .first_counter = locals_used});
      }
    });
  }

  /// Returns how many locals are in use once the body's loops have theirs.
  int add_needs(const std::string& name, const std::vector<Statement>& body, int locals_used) {
    bool uses_locals = false;
    for_each_statement(body, [&](const Statement& statement) {
      request_.calls |= makes_call(statement);
      request_.frame_pointer |= statement.allocate != 0;
      uses_locals |= statement.signal || counts_in_memory(statement);
      locals_used += counts_in_memory(statement) ? 1 : 0;
    });
    const int bytes = locals_used * shop_.abi.address_size;
    if (bytes > reachable_locals) {
      throw ProgramError({.function = name}, "too many loops with calls or other loops in them");
    }
    if (uses_locals) {
      request_.locals = std::max(request_.locals, static_cast<std::uint32_t>(bytes));
    }
    return locals_used;
  }

  /// Likewise, once its variables have theirs.
  int add_variables(const std::string& name, const Stub& stub, int locals_used) {
    const Room room = room_for_variables(stub);
    if (room.registers != 0 && !stub.parent.empty()) {
      throw ProgramError({.function = name}, "a trace keeps no variable in a register");
    }
    locals_used += room.words;
    const int bytes = locals_used * shop_.abi.address_size;
    if (bytes > reachable_locals) {
      throw ProgramError({.function = name}, "too many variables are on the stack at once");
    }
    if (room.words != 0) {
      request_.locals = std::max(request_.locals, static_cast<std::uint32_t>(bytes));
    }
    return locals_used;
  }

  void enter_trace(const std::string& from, const std::string& name, const FramePlan& on_entry) {
    const auto trace = traces_.find(name);
    if (trace == traces_.end() || std::get<Stub>(trace->second->code).parent != from) {
      throw ProgramError(
          {.function = from},
          fmt::format("'jump' needs a stub whose parent is '{}', and '{}' is none", from, name));
    }
    const auto planned = plans_.find(name);
    if (planned == plans_.end()) {
      add_member(*trace->second, on_entry);
    } else if (planned->second.grown != on_entry.grown) {
      throw ProgramError({.function = from},
                         fmt::format("the jumps to '{}' have frames of different sizes", name));
    }
  }

  const Workshop& shop_;
  std::map<std::string, const Function*> traces_;
  std::map<std::string, FramePlan, std::less<>> plans_;
  const Target* family_target_ = nullptr;
  std::vector<std::string> switches_;
  FrameRequest request_;
  std::vector<FramePlan*> members_;
};

} // namespace

std::map<std::string, FramePlan, std::less<>> plan_frames(const Workshop& shop) {
  return FramePlanner(shop).plan();
}

void for_each_statement(const std::vector<Statement>& body,
                        const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : body) {
    visit(statement);
    for_each_statement(statement.body, visit);
    for_each_statement(statement.handler, visit);
  }
}

bool counts_in_memory(const Statement& statement) {
  if (statement.repeat <= 1) {
    return false;
  }
  bool needs_register = false;
  for_each_statement(statement.body, [&](const Statement& inner) {
    needs_register |=
        makes_call(inner) || inner.signal || inner.repeat > 1 || inner.exit == Exit::jump;
  });
  return needs_register;
}

std::int32_t aligned_growth(const Abi& abi, std::int32_t bytes) {
  const auto size = static_cast<std::int32_t>(
      align_up(static_cast<std::uint64_t>(std::abs(std::int64_t{bytes})), abi.stack_alignment));
  return bytes < 0 ? -size : size;
}

} // namespace jitrig::guest
