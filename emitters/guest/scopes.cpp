#include "emitters/guest/scopes.hpp"

#include <fmt/format.h>

#include <set>

namespace jitrig::guest {
namespace {

using Home = Binding::Home;
using LocationKind = emit::VariableLocation::Kind;

constexpr std::uint64_t spoiled_home = 0x5a5a;

int words_of(Binding::Type type) { return type == Binding::Type::pair ? 2 : 1; }

/// A variable keeps its register and its slot until its block ends.
Room room_for_block(const std::optional<Binding>& parameter, const std::vector<Statement>& body) {
  std::map<std::string, Binding::Type> types;
  std::set<std::string> in_registers;
  std::set<std::string> on_stack;
  const auto add = [&](const std::optional<Binding>& binding) {
    if (binding) {
      types.emplace(binding->name, binding->type);
    }
    if (binding && binding->home <= Home::saved_register) {
      (binding->home == Home::stack ? on_stack : in_registers).insert(binding->name);
    }
  };
  add(parameter);
  Room room;
  for (const Statement& statement : body) {
    add(statement.let);
    add(statement.move);
    for (const Room inner :
         {room_for_block(statement.inlined ? statement.inlined->parameter : std::nullopt,
                         statement.body),
          room_for_block({}, statement.handler)}) {
      room = {std::max(room.registers, inner.registers), std::max(room.words, inner.words)};
    }
  }
  room.registers += in_registers.size();
  for (const std::string& name : on_stack) {
    room.words += words_of(types.at(name));
  }
  return room;
}

/// Nothing where the locals count from another register than the CFA does.
std::optional<std::int64_t> find_locals_from_cfa(const Assembler& code) {
  using Kind = FrameEvent::Kind;
  MemoryOperand cfa{code.abi().stack_pointer, code.abi().entry_cfa_offset()};
  for (const FrameEvent& event : code.events()) {
    if (event.kind == Kind::def_cfa || event.kind == Kind::def_cfa_register) {
      cfa.base = event.reg;
    }
    if (event.kind == Kind::def_cfa || event.kind == Kind::def_cfa_offset) {
      cfa.offset = static_cast<std::int32_t>(event.value);
    }
  }
  const MemoryOperand locals = code.locals();
  return locals.base == cfa.base ? std::optional(locals.offset - cfa.offset) : std::nullopt;
}

struct WordTypes {
  using Kind = emit::SourceType::Kind;

  explicit WordTypes(std::uint32_t size)
      : all{{{Kind::signed_integer, "long", size},
             {Kind::pointer},
             {Kind::floating, size == 8 ? "double" : "float", size},
             {Kind::structure, "pair", 2 * size}}} {
    all.back().members = {{"first", all.data(), 0}, {"second", all.data(), size}};
  }

  std::array<emit::SourceType, 4> all; ///< In the order of `Binding::Type`.
};

} // namespace

const emit::SourceType& source_type(const Abi& abi, Binding::Type type) {
  static const WordTypes narrow(4);
  static const WordTypes wide(8);
  return (abi.address_size == 8 ? wide : narrow).all.at(static_cast<std::size_t>(type));
}

void Scopes::finish() {
  extend_ranges();
  for (emit::SourceVariable& variable : function_.variables) {
    std::erase_if(variable.locations,
                  [&](const emit::VariableLocation& each) { return each.at == code_.offset(); });
  }
}

Room room_for_variables(const Stub& stub) { return room_for_block(stub.parameter, stub.body); }

Scopes::Scopes(Routine& routine, int first_word)
    : routine_(routine), code_(routine.code()), function_(routine.function()),
      first_word_(first_word), locals_from_cfa_(find_locals_from_cfa(code_)) {}

/// Gives each open scope the code since the last change.
void Scopes::extend_ranges() {
  const emit::OffsetRange fresh{ranges_end_, code_.offset()};
  ranges_end_ = fresh.end;
  for (const Block& block : nest_) {
    if (block.scope == 0 || fresh.begin == fresh.end) {
      continue;
    }
    std::vector<emit::OffsetRange>& ranges = function_.scopes[block.scope - 1].ranges;
    if (!ranges.empty() && ranges.back().end == fresh.begin) {
      ranges.back().end = fresh.end;
    } else {
      ranges.push_back(fresh);
    }
  }
}

void Scopes::describe(std::size_t variable, emit::VariableLocation location) {
  std::vector<emit::VariableLocation>& all = function_.variables[variable].locations;
  if (!all.empty() && all.back().at == code_.offset()) {
    all.pop_back();
  }
  const emit::VariableLocation before = all.empty() ? emit::VariableLocation{} : all.back();
  location.at = before.at;
  if (location != before) {
    location.at = code_.offset();
    all.push_back(location);
  }
}

void Scopes::enter(emit::SourceScope scope) {
  extend_ranges();
  scope.parent = nest_.back().scope;
  function_.scopes.push_back(std::move(scope));
  nest_.push_back(
      {.scope = static_cast<std::uint32_t>(function_.scopes.size()), .taken = nest_.back().taken});
}

void Scopes::enter_inlined(emit::SourceScope scope, const std::optional<Binding>& parameter) {
  enter(std::move(scope));
  parameter ? let_parameter(*parameter) : code_.nop();
  // That code is the caller's.
  Block callee = std::move(nest_.back());
  nest_.pop_back();
  extend_ranges();
  nest_.push_back(std::move(callee));
}

void Scopes::leave() {
  extend_ranges();
  for (const auto& [name, local] : nest_.back().locals) {
    describe(local.index, {});
  }
  nest_.pop_back();
}

void Scopes::hide_variables() {
  for (std::size_t index = 0; index < function_.variables.size(); ++index) {
    describe(index, {});
  }
}

void Scopes::resume(Nest nest) {
  extend_ranges();
  hide_variables();
  nest_ = std::move(nest);
  for (const Block& block : nest_) {
    for (const auto& [name, local] : block.locals) {
      describe(local.index, local.location);
    }
  }
}

Scopes::Local& Scopes::declare(const Binding& binding) {
  Block& block = nest_.back();
  if (!block.locals.contains(binding.name)) {
    block.locals[binding.name] = {.index = function_.variables.size(), .type = binding.type};
    function_.variables.push_back({.name = binding.name,
                                   .type = &source_type(code_.abi(), binding.type),
                                   .scope = block.scope});
  }
  return block.locals.at(binding.name);
}

emit::VariableLocation Scopes::stack_location(int word) const {
  if (locals_from_cfa_) {
    return {.kind = LocationKind::in_frame,
            .value = *locals_from_cfa_ + std::int64_t{word} * code_.abi().address_size};
  }
  const MemoryOperand slot = routine_.local(word);
  return {.kind = LocationKind::in_memory, .reg = slot.base, .value = slot.offset};
}

/// It always makes an instruction, at which an assignment can be seen.
void Scopes::store(Local& local, Home home, DwarfRegister from,
                   std::optional<std::int64_t> constant) {
  Room& taken = nest_.back().taken;
  const std::string& name = function_.variables[local.index].name;
  if (home == Home::stack) {
    if (!local.word) {
      local.word = first_word_ + taken.words;
      taken.words += words_of(local.type);
    }
    if (local.type == Binding::Type::pair) {
      describe(local.index, {}); // Half of it changes first.
      code_.add_constant(routine_.temporary(), from, 1);
      code_.store_word(routine_.temporary(), routine_.local(*local.word + 1));
    }
    code_.store_word(from, routine_.local(*local.word));
    local.location = stack_location(*local.word);
  } else if (home == Home::saved_register) {
    const std::vector<DwarfRegister>& saves = code_.roles().integer_saves;
    if (local.type > Binding::Type::pointer || (!local.reg && taken.registers == saves.size())) {
      throw std::invalid_argument(fmt::format(
          "'{}' can have no register: those are for {} integers and pointers", name, saves.size()));
    }
    if (!local.reg) {
      local.reg = saves[taken.registers];
      ++taken.registers;
    }
    code_.add_constant(*local.reg, from, 0);
    local.location = {.kind = LocationKind::in_register, .reg = *local.reg};
  } else if (home == Home::constant && (!constant || local.type == Binding::Type::pair)) {
    throw std::invalid_argument(
        fmt::format("'{}' can be a constant only if it is one word, just after 'set'", name));
  } else {
    code_.nop();
    local.location = {};
    if (home == Home::constant) {
      local.location = {.kind = LocationKind::constant, .value = *constant};
    }
  }
  local.home = home;
  describe(local.index, local.location);
}

void Scopes::let(const Binding& binding, std::optional<std::int64_t> constant) {
  Local& local = declare(binding);
  function_.assignments.push_back({code_.offset(), local.index});
  store(local, binding.home, routine_.value(), constant);
}

void Scopes::let_parameter(const Binding& binding) {
  let(binding);
  function_.variables.back().is_parameter = true;
}

void Scopes::move(const Binding& binding) {
  const auto found = nest_.back().locals.find(binding.name);
  if (found == nest_.back().locals.end() || found->second.home > Home::saved_register ||
      found->second.home == binding.home) {
    throw std::invalid_argument(fmt::format(
        "'{}' can move only from a register or the stack, to another home, in its own block",
        binding.name));
  }
  Local& local = found->second;
  if (local.home == Home::saved_register) {
    store(local, binding.home, *local.reg, {});
    code_.load_constant(*local.reg, spoiled_home);
    return;
  }
  code_.load_word(routine_.temporary(), routine_.local(*local.word));
  store(local, binding.home, routine_.temporary(), {});
  code_.load_constant(routine_.temporary(), spoiled_home);
  code_.store_word(routine_.temporary(), routine_.local(*local.word));
}

} // namespace jitrig::guest
