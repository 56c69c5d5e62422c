// What is certainly wrong in the entries of .debug_info.

#include "harness/object/debug_sections.hpp"

#include <dwarf.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace jitrig {
namespace {

/// The version of DWARF that brought it in. Vendors' forms belong to none.
unsigned version_of_form(unsigned form) {
  const bool is_of_4 =
      (DW_FORM_sec_offset <= form && form <= DW_FORM_flag_present) || form == DW_FORM_ref_sig8;
  return form <= DW_FORM_indirect || form > DW_FORM_addrx4 ? 2 : is_of_4 ? 4 : 5;
}

bool is_constant_form(unsigned form) {
  constexpr std::array<unsigned, 6> forms{DW_FORM_data1, DW_FORM_data2, DW_FORM_data4,
                                          DW_FORM_data8, DW_FORM_udata, DW_FORM_sdata};
  return std::ranges::count(forms, form) != 0;
}

/// Whether the operation takes something from the stack.
bool needs_operand(unsigned opcode) {
  return opcode == DW_OP_deref || (DW_OP_dup <= opcode && opcode <= DW_OP_ne) ||
         opcode == DW_OP_deref_size || opcode == DW_OP_stack_value;
}

/// One that DWARF reserves, or that is only for WebAssembly's own machine.
bool is_foreign_opcode(unsigned opcode) {
  constexpr unsigned wasm_location = 0xed;
  return opcode < DW_OP_addr || opcode == 4 || opcode == 5 || opcode == 7 ||
         (DW_OP_reinterpret < opcode && opcode < DW_OP_lo_user) || opcode == wasm_location;
}

class EntryChecker {
public:
  /// What an entry lies in.
  struct Parents {
    Address start = 0;        ///< Of the subprogram.
    CoveredRanges function{}; ///< Empty outside any.
    CoveredRanges scope{};
    std::string_view why_no_frame_base{};
  };

  EntryChecker(const ElfImage& image, bool is_linked) : image_(image), is_linked_(is_linked) {}

  void check_unit(Dwarf_Die root) {
    dwarf_cu_info(root.cu, &version_, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    unit_ = CoveredRanges(ranges_of_entry(image_, root));
    check_forms(root, 0);
    check_children(root, {}, 0);
  }

  std::vector<EntryFault> faults;

private:
  void check_children(Dwarf_Die parent, const Parents& parents, int depth) {
    constexpr int max_depth = 256;
    constexpr std::size_t max_faults = 100;
    Dwarf_Die entry;
    for (int status = dwarf_child(&parent, &entry);
         status == 0 && depth < max_depth && faults.size() < max_faults;
         status = dwarf_siblingof(&entry, &entry)) {
      const int tag = dwarf_tag(&entry);
      const bool has_sound_forms = check_forms(entry, parents.start);
      if (tag == DW_TAG_subprogram) {
        check_children(entry, has_sound_forms ? check_function(entry) : Parents{}, depth + 1);
      } else if (!parents.function.empty() && has_sound_forms &&
                 (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block)) {
        check_children(entry, check_scope(entry, parents), depth + 1);
      } else {
        check_variable(entry, parents);
        check_children(entry, parents, depth + 1);
      }
    }
  }

  /// Each kind is given once. Returns false if its addresses cannot be believed.
  bool check_forms(Dwarf_Die entry, Address function) {
    if (version_ >= 5) {
      return true;
    }
    std::vector<Dwarf_Attribute> attributes;
    const auto collect = [](Dwarf_Attribute* attribute, void* list) {
      static_cast<std::vector<Dwarf_Attribute>*>(list)->push_back(*attribute);
      return int{DWARF_CB_OK};
    };
    dwarf_getattrs(&entry, collect, &attributes, 0);
    bool is_sound = true;
    for (const Dwarf_Attribute& attribute : attributes) {
      if (attribute.code == DW_AT_high_pc && version_ < 4 && is_constant_form(attribute.form)) {
        is_sound = false;
        add_once(EntryFault::Kind::wrong_form, function,
                 fmt::format("DW_AT_high_pc is a length, which needs DWARF 4, but its unit is of "
                             "version {}, so GDB takes it for an address",
                             version_));
      } else if (version_of_form(attribute.form) > version_) {
        add_once(EntryFault::Kind::tolerated_form, function,
                 fmt::format("the form {:#x} needs DWARF {}, but its unit is of version {}",
                             attribute.form, version_of_form(attribute.form), version_));
      }
    }
    return is_sound;
  }

  Parents check_function(Dwarf_Die entry) {
    const std::vector<AddressRange> own = ranges_of_entry(image_, entry);
    // A linker leaves the entries of the code that it drops, at addresses that mean nothing.
    const auto is_dropped = [&](AddressRange range) {
      return range.begin <= image_.bias + 1 || image_.index.code.first_gap(range).has_value();
    };
    if (own.empty() || (is_linked_ && std::ranges::any_of(own, is_dropped))) {
      return {};
    }
    const Address start = own.front().begin;
    if (require_within(entry, own, image_.index.code, start, "the subprogram",
                       "the object's code") &&
        !unit_.empty()) {
      require_within(entry, own, unit_, start, "the subprogram", "its unit");
    }
    const std::string_view no_base = dwarf_hasattr(&entry, DW_AT_frame_base) == 0
                                         ? "its function has no frame base"
                                     : why_not_computable(entry, DW_AT_frame_base, "").empty()
                                         ? ""
                                         : "its function's frame base cannot be";
    return {start, CoveredRanges(own), CoveredRanges(own), no_base};
  }

  Parents check_scope(Dwarf_Die entry, Parents parents) {
    const std::vector<AddressRange> own = ranges_of_entry(image_, entry);
    require_within(entry, own, parents.scope, parents.start,
                   dwarf_tag(&entry) == DW_TAG_lexical_block ? "the block" : "the inlined call",
                   "its parent");
    parents.scope = own.empty() ? parents.scope : CoveredRanges(own);
    return parents;
  }

  void check_variable(Dwarf_Die entry, const Parents& parents) {
    const int tag = dwarf_tag(&entry);
    if (parents.function.empty() || (tag != DW_TAG_variable && tag != DW_TAG_formal_parameter)) {
      return;
    }
    if (Dwarf_Attribute location;
        version_ >= 4 && dwarf_attr(&entry, DW_AT_location, &location) != nullptr) {
      const unsigned form = readable_form(location);
      if (form != DW_FORM_exprloc && form != DW_FORM_sec_offset && form != DW_FORM_loclistx) {
        add_once(EntryFault::Kind::tolerated_form, parents.start,
                 fmt::format("DWARF {} has no locations of the form {:#x}, so they are not checked",
                             version_, form));
      }
    }
    std::vector<AddressRange> ranges;
    for (const LocationPart& part : location_parts(image_, entry, DW_AT_location)) {
      if (part.range) {
        ranges.push_back(*part.range);
      }
    }
    require_within(entry, ranges, parents.function, parents.start, "the location list",
                   "its function");
    const std::string why = why_not_computable(entry, DW_AT_location, parents.why_no_frame_base);
    if (!why.empty()) {
      const char* name = dwarf_diename(&entry);
      faults.push_back({EntryFault::Kind::unusable_location, parents.start,
                        fmt::format("the location of '{}' cannot be computed: {}",
                                    name != nullptr ? name : "?", why)});
    }
  }

  /// Empty unless that is certain.
  std::string why_not_computable(Dwarf_Die entry, unsigned name,
                                 std::string_view why_no_frame_base) const {
    Dwarf_Attribute attribute;
    Dwarf_Block block{};
    if (dwarf_formblock(dwarf_attr(&entry, name, &attribute), &block) == 0 && block.length != 0 &&
        is_foreign_opcode(block.data[0])) {
      return fmt::format("no debugger for this CPU knows the operation {:#x}", block.data[0]);
    }
    for (const LocationPart& part : location_parts(image_, entry, name)) {
      if (!part.operations.empty() && needs_operand(part.operations.front().atom)) {
        return "its first operation needs a value, and there is none";
      }
      if (!why_no_frame_base.empty() &&
          std::ranges::count(part.operations, DW_OP_fbreg, &Dwarf_Op::atom) != 0) {
        return std::string(why_no_frame_base);
      }
    }
    return "";
  }

  bool require_within(Dwarf_Die entry, const std::vector<AddressRange>& ranges,
                      const CoveredRanges& allowed, Address function, std::string_view what,
                      std::string_view where) {
    const auto outside = std::ranges::find_if(
        ranges, [&](AddressRange range) { return allowed.first_gap(range).has_value(); });
    if (outside != ranges.end()) {
      faults.push_back(
          {EntryFault::Kind::misplaced, function,
           fmt::format("{} at .debug_info+{:#x} has {:#x}..{:#x}, which lies outside {}", what,
                       dwarf_dieoffset(&entry), outside->begin, outside->end, where)});
    }
    return outside == ranges.end();
  }

  void add_once(EntryFault::Kind kind, Address function, std::string message) {
    if (!said_.contains(message)) {
      said_.insert(message);
      faults.push_back({kind, function, std::move(message)});
    }
  }

  const ElfImage& image_;
  bool is_linked_;
  Dwarf_Half version_ = 0;
  CoveredRanges unit_;
  std::set<std::string> said_;
};

} // namespace

std::vector<EntryFault> find_entry_faults(const ElfImage& image, bool is_linked) {
  if (!has_debug_section(image, "debug_info")) {
    return {};
  }
  const DebugSections sections(image);
  EntryChecker checker(image, is_linked);
  for (const Dwarf_Die& root : sections.units()) {
    checker.check_unit(root);
  }
  return std::move(checker.faults);
}

} // namespace jitrig
