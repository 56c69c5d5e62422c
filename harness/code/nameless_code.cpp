// The code of a file that nothing describes, such as stripped assembly with no CFI.

#include "harness/code/code_unit.hpp"
#include "harness/code/function_end.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "targets/target.hpp"

#include <algorithm>
#include <set>

namespace jitrig {
namespace {

using AddressRanges = std::vector<AddressRange>;

AddressRanges code_outside(const ObjectFile& object, AddressRanges known) {
  known.push_back({~Address{0}, ~Address{0}});
  std::ranges::sort(known, {}, &AddressRange::begin);
  AddressRanges stretches;
  for (const AddressRange code : object.code_ranges()) {
    Address from = code.begin;
    for (auto next = known.begin(); from < code.end; ++next) {
      if (next->begin > from) {
        stretches.push_back({from, std::min(next->begin, code.end)});
      }
      from = std::max(from, next->end);
    }
  }
  return stretches;
}

bool holds_linker_stubs(const ObjectSection& section) {
  const std::string_view name = section.name;
  return name.starts_with(".plt") || name == ".iplt" || name == ".glink" || name == ".MIPS.stubs";
}

/// Empty for none.
AddressRange stretch_holding(const AddressRanges& stretches, Address address) {
  const auto stretch = std::ranges::upper_bound(stretches, address, {}, &AddressRange::end);
  return stretch != stretches.end() && stretch->contains(address) ? *stretch : AddressRange{};
}

/// Finds the code that every program and library gets with no rows, and that its author cannot
/// mend.
class Boilerplate {
public:
  Boilerplate(const ObjectFile& object, const AddressRanges& stretches)
      : object_(object), nameless_(stretches), decoder_(target_of(object.abi()).decoder()) {}

  AddressRanges find() {
    for (const ObjectSection& section : object_.sections()) {
      const std::string_view name = section.name;
      if (name == ".init" || name == ".fini") {
        // With .ctors and .dtors, the stubs are called from here, and have helpers of their own.
        add_with_callees(section.range, true);
      } else if (holds_linker_stubs(section)) {
        found_.push_back(section.range);
      }
    }
    for (const Address first : object_.functions_listed_in(".preinit_array")) {
      found_.push_back(nameless_function(first));
    }
    // The C runtime's stubs hold a destructor, and end with a constructor.
    const std::vector<Address> destructors = object_.functions_listed_in(".fini_array");
    for (const Address constructor : object_.functions_listed_in(".init_array")) {
      const AddressRange stretch = stretch_holding(nameless_, constructor);
      if (std::ranges::any_of(destructors,
                              [&](Address address) { return stretch.contains(address); })) {
        add_with_callees({stretch.begin, end_of_function({constructor, stretch.end})}, false);
        break;
      }
    }
    return found_;
  }

private:
  std::optional<Instruction> decode(AddressRange code) {
    const Address mode = object_.mode_at(code.begin).value_or(object_.abi().mode_mask);
    return decoder_->decode(object_.bytes_at(code), code.begin | mode);
  }

  Address end_of_function(AddressRange code) {
    return find_function_end(object_.abi(), code,
                             [&](Address at) { return decode({at, code.end}); });
  }

  void add_with_callees(AddressRange code, bool adds_theirs) {
    const AddressRange whole = code;
    for (found_.push_back(code); code.begin < code.end;) {
      const std::optional<Instruction> instruction = decode(code);
      code.begin += instruction ? instruction->size : object_.abi().instruction_alignment;
      const Address target = object_.abi().without_mode(
          instruction ? instruction->target.value_or(whole.begin) : whole.begin);
      const AddressRange callee =
          whole.contains(target) ? AddressRange{} : nameless_function(target);
      if (adds_theirs && callee.size() != 0) {
        add_with_callees(callee, false);
      } else if (callee.size() != 0) {
        found_.push_back(callee);
      }
    }
  }

  /// Empty if the code there has a name or an FDE.
  AddressRange nameless_function(Address start) {
    const AddressRange stretch = stretch_holding(nameless_, start);
    return stretch.size() != 0 ? AddressRange{start, end_of_function({start, stretch.end})}
                               : AddressRange{};
  }

  const ObjectFile& object_;
  const AddressRanges& nameless_;
  std::unique_ptr<Decoder> decoder_;
  AddressRanges found_;
};

} // namespace

std::vector<AddressRange> CodeUnit::find_nameless_code() {
  AddressRanges known = fde_ranges();
  for (const FunctionSymbol& function : object.functions()) {
    known.push_back(function.range);
  }
  std::ranges::copy(Boilerplate(object, code_outside(object, known)).find(),
                    std::back_inserter(known));
  return code_outside(object, known);
}

bool CodeUnit::is_start_up_stub(Address address) const {
  static const std::set<std::string_view> names{"_init",
                                                "_fini",
                                                "_start",
                                                "__start",
                                                "frame_dummy",
                                                "call_frame_dummy",
                                                "register_tm_clones",
                                                "deregister_tm_clones",
                                                "__do_global_dtors_aux",
                                                "call___do_global_dtors_aux",
                                                "__do_global_ctors_aux",
                                                "call___do_global_ctors_aux",
                                                "call_weak_fn",
                                                "load_gp",
                                                "__stack_split_initialize",
                                                "__do_init",
                                                "__do_fini"};
  const FunctionSymbol* function = is_generated() ? nullptr : object.function_at(address);
  if (function == nullptr || object.cfi().find(address) != nullptr) {
    return false;
  }
  const ObjectSection* section = object.section_at(address);
  return (section != nullptr && holds_linker_stubs(*section)) ||
         (names.contains(function->name) &&
          (!function->name.ends_with("_start") || !object.interpreter().empty()));
}

std::optional<CodeFunction> CodeUnit::nameless_code_at(Address address) {
  if (!derived().nameless) {
    derived().nameless = is_generated() ? std::vector<AddressRange>{} : find_nameless_code();
  }
  const AddressRange stretch = stretch_holding(*derived().nameless, address);
  if (stretch.size() == 0) {
    return std::nullopt;
  }
  return CodeFunction{.unit = shared_from_this(),
                      .name = name_by_offset(stretch.begin),
                      .range = stretch,
                      .is_nameless = true};
}

} // namespace jitrig
