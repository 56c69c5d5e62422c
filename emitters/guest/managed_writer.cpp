// A managed frame, from the stack pointer: the ABI's reserved bytes, the arguments of its calls,
// its own roots, padding, and the return address.

#include "emitters/guest/managed_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace jitrig::guest {

namespace {

using ManagedBody = std::vector<ManagedStatement>;
using RootSet = std::uint64_t;

/// What an unused root holds. It is no object's address, so a collector that follows it is caught.
constexpr std::uint64_t not_a_pointer = 0x0dd;

unsigned most_passed(const ManagedBody& body) {
  unsigned most = 0;
  for (const ManagedStatement& statement : body) {
    most = std::max({most, static_cast<unsigned>(statement.pass.size()),
                     statement.handler ? most_passed(*statement.handler) : 0});
  }
  return most;
}

/// Finds the roots that each call must keep: those that some path reads afterwards.
class Liveness {
public:
  explicit Liveness(const ManagedCode& code) : count_(code.arguments + code.roots) {
    const RootSet unset = before(code.body, 0) & ~low_bits(code.arguments);
    if (unset != 0) {
      throw std::invalid_argument(
          fmt::format("root {} may be read before a 'box' sets it", std::countr_zero(unset)));
    }
  }

  RootSet during(const ManagedStatement& call) const { return during_.at(&call); }

  RootSet only(unsigned root) const {
    if (root >= count_) {
      throw std::invalid_argument(
          fmt::format("there is no root {}: the function has {}, numbered from 0", root, count_));
    }
    return RootSet{1} << root;
  }

private:
  RootSet before(const ManagedBody& body, RootSet live) {
    for (auto statement = body.rbegin(); statement != body.rend(); ++statement) {
      live = before(*statement, live) | (statement->when != Condition::always ? live : 0);
    }
    return live;
  }

  RootSet before(const ManagedStatement& statement, RootSet after) {
    after = statement.returns ? 0 : after;
    RootSet live = statement.request == RuntimeRequest::raise ? 0 : after;
    live |= statement.handler ? before(*statement.handler, after) : 0;
    during_[&statement] = live;
    for (const std::vector<unsigned>* read : {&statement.pass, &statement.unbox}) {
      for (const unsigned root : *read) {
        live |= only(root);
      }
    }
    return statement.box ? live & ~only(*statement.box) : live;
  }

  unsigned count_;
  std::map<const ManagedStatement*, RootSet> during_;
};

class ManagedWriter {
public:
  ManagedWriter(Workshop& shop, Routine& routine, const Function& function)
      : shop_(shop), routine_(routine), code_(routine.code()), abi_(code_.abi()),
        function_(function), managed_(std::get<ManagedCode>(function.code)), liveness_(managed_),
        reserved_(managed_stack_layout(abi_).reserved), passed_(most_passed(managed_.body)),
        bytes_(static_cast<std::int32_t>(align_up(
            reserved_ + (passed_ + managed_.roots + 1) * abi_.address_size, abi_.stack_alignment))),
        size_((static_cast<std::uint32_t>(bytes_) - reserved_) / abi_.address_size) {}

  void write() {
    const ManagedBody& body = managed_.body;
    line_ =
        function_.line != 0 ? function_.line : std::max(body.empty() ? 0 : body.front().line, 1U);
    routine_.line(line_, "managed function " + function_.name);
    routine_.function().is_managed = true;
    enter();
    routine_.end_prologue();
    write_body(body);
    if (body.empty() || body.back().when != Condition::always || !body.back().returns) {
      leave();
    }
  }

private:
  MemoryOperand slot(std::uint32_t index) const {
    return {abi_.stack_pointer,
            abi_.stack_bias + static_cast<std::int32_t>(reserved_ + index * abi_.address_size)};
  }

  MemoryOperand root(unsigned number) const {
    if (number >= managed_.arguments) {
      return slot(bit_of(number));
    }
    return {abi_.stack_pointer, slot(number).offset + bytes_};
  }

  /// A root's place in a descriptor's bitmap.
  std::uint32_t bit_of(unsigned number) const {
    return number < managed_.arguments ? size_ + number : passed_ + number - managed_.arguments;
  }

  void enter() {
    code_.prologue({});
    code_.add_constant(abi_.stack_pointer, abi_.stack_pointer, abi_.pushed_by_call() - bytes_);
    code_.frame_event(FrameEvent::Kind::def_cfa_offset, 0, abi_.cfa_above_caller_sp + bytes_);
    if (abi_.link_register) {
      code_.read_link(routine_.temporary());
      code_.store_word(routine_.temporary(), slot(size_ - 1));
      code_.frame_event(FrameEvent::Kind::offset, abi_.return_column,
                        slot(size_ - 1).offset - bytes_ - abi_.cfa_above_caller_sp);
    }
    if (managed_.roots != 0) {
      code_.load_constant(routine_.temporary(), not_a_pointer);
    }
    for (unsigned own = 0; own < managed_.roots; ++own) {
      code_.store_word(routine_.temporary(), root(managed_.arguments + own));
    }
  }

  void leave() {
    code_.pass_result(); // The caller may be a stub.
    code_.frame_event(FrameEvent::Kind::remember_state);
    if (abi_.link_register) {
      code_.load_word(routine_.temporary(), slot(size_ - 1));
      code_.write_link(routine_.temporary());
      code_.frame_event(FrameEvent::Kind::restore, abi_.return_column);
    }
    code_.add_constant(abi_.stack_pointer, abi_.stack_pointer, bytes_ - abi_.pushed_by_call());
    code_.frame_event(FrameEvent::Kind::def_cfa_offset, 0, abi_.entry_cfa_offset());
    code_.leave_and_return();
    code_.frame_event(FrameEvent::Kind::restore_state);
  }

  void write_body(const ManagedBody& body) {
    for (const ManagedStatement& statement : body) {
      line_ = statement.line != 0 ? statement.line : line_;
      routine_.line(line_, statement.call.empty() && !statement.request
                               ? "  work"
                               : fmt::format("  value = {}(value)", callee_of(statement)));
      const Label skip = routine_.skip_unless(statement.when);
      const std::uint64_t start = code_.offset();
      routine_.change_value(statement.set, statement.add);
      use_heap(statement);
      if (!statement.call.empty() || statement.request) {
        call(statement);
      }
      if (statement.returns) {
        leave();
      }
      if (code_.offset() == start) {
        code_.nop();
      }
      code_.bind(skip);
    }
  }

  MemoryOperand cell(RuntimeCell which) {
    code_.load_constant(routine_.temporary(), shop_.runtime->cells);
    return routine_.word(routine_.temporary(), which);
  }

  void use_heap(const ManagedStatement& statement) {
    const DwarfRegister object = routine_.spare();
    if (statement.box) {
      const MemoryOperand top = cell(cell_heap_top);
      code_.load_word(object, top);
      code_.store_word(routine_.value(), {object, 0});
      code_.store_word(object, root(*statement.box));
      code_.add_constant(object, object, abi_.address_size);
      code_.store_word(object, top);
    }
    for (const unsigned number : statement.unbox) {
      code_.load_word(object, root(number));
      code_.load_word(object, {object, 0});
      code_.add(routine_.value(), object);
    }
  }

  static std::string_view callee_of(const ManagedStatement& statement) {
    return statement.request ? runtime_functions.at(static_cast<std::size_t>(*statement.request))
                             : statement.call;
  }

  void pass_arguments(const ManagedStatement& statement) {
    const ManagedCode* callee = statement.request ? nullptr : find_managed(shop_, statement.call);
    if (callee == nullptr && !statement.request) {
      throw std::invalid_argument(
          fmt::format("managed code cannot call '{}', which is not managed", statement.call));
    }
    const unsigned wanted = callee != nullptr ? callee->arguments : 0;
    if (statement.pass.size() != wanted) {
      throw std::invalid_argument(fmt::format("'pass' must give {} as many roots as it takes: {}",
                                              callee_of(statement), wanted));
    }
    for (std::uint32_t i = 0; i < wanted; ++i) {
      code_.load_word(routine_.spare(), root(statement.pass[i]));
      code_.store_word(routine_.spare(), slot(i));
    }
    if (statement.request == RuntimeRequest::trace) {
      code_.load_constant(routine_.spare(), statement.trace_depth);
      code_.store_word(routine_.spare(), cell(cell_trace_depth));
    }
  }

  void call(const ManagedStatement& statement) {
    pass_arguments(statement);
    code_.call(shop_.address_of(callee_of(statement)));
    StackDescriptor descriptor = describe(statement);
    if (statement.handler) {
      const Label done = code_.new_label();
      code_.branch(done);
      descriptor.handler = code_.here();
      write_body(*statement.handler);
      code_.bind(done);
    }
    if (!statement.fault.missing) {
      routine_.function().stack_descriptors.push_back(std::move(descriptor));
    }
  }

  StackDescriptor describe(const ManagedStatement& statement) const {
    const DescriptorFault& fault = statement.fault;
    const RootSet live =
        liveness_.during(statement) ^ (fault.flip_live ? liveness_.only(*fault.flip_live) : 0);
    if (std::int64_t{size_} + fault.shift_size < 1) {
      throw std::invalid_argument(fmt::format("'shift_size' leaves none of the {} slots", size_));
    }
    const std::uint32_t size = size_ + static_cast<std::uint32_t>(fault.shift_size);
    StackDescriptor descriptor{.return_address = code_.here(),
                               .size = size,
                               .return_slot = size - 1,
                               .arguments = managed_.arguments,
                               .live = std::vector<bool>(size_ + managed_.arguments)};
    for (unsigned number = 0; number < managed_.arguments + managed_.roots; ++number) {
      descriptor.live[bit_of(number)] = (live & liveness_.only(number)) != 0;
    }
    descriptor.live.resize(size + managed_.arguments);
    return descriptor;
  }

  Workshop& shop_;
  Routine& routine_;
  Assembler& code_;
  const Abi& abi_;
  const Function& function_;
  const ManagedCode& managed_;
  Liveness liveness_;
  std::uint32_t reserved_;
  std::uint32_t passed_;
  std::int32_t bytes_; ///< From the stack pointer to the caller's.
  std::uint32_t size_;
  std::uint32_t line_ = 0;
};

} // namespace

StackLayout managed_stack_layout(const Abi& abi) {
  return {.reserved = static_cast<std::uint32_t>(align_up(abi.linkage_size, abi.address_size))};
}

void write_managed(Workshop& shop, Routine& routine, const Function& function) {
  const auto& managed = std::get<ManagedCode>(function.code);
  if (managed.roots > max_managed_roots || managed.arguments > max_managed_arguments) {
    throw std::invalid_argument(fmt::format("the limits are {} roots and {} arguments",
                                            max_managed_roots, max_managed_arguments));
  }
  if (function.is_host) {
    throw std::invalid_argument("managed code cannot be the host's");
  }
  ManagedWriter(shop, routine, function).write();
}

} // namespace jitrig::guest
