#include "emitters/library/scope_writer.hpp"

#include "emitters/library/source_checker.hpp"

namespace jitrig::emit {

std::size_t ListWriter::begin() {
  if (version_ >= 5 && out_.size() == 0) {
    out_.begin_length();
    out_.u16(version_);
    out_.u8(abi_.address_size);
    out_.u8(0);  // No segment selectors.
    out_.u32(0); // No index of the lists.
  }
  return out_.size();
}

void ListWriter::add(OffsetRange range) {
  if (version_ >= 5) {
    out_.u8(dw::list_offset_pair);
    out_.uleb(range.begin);
    out_.uleb(range.end);
  } else {
    out_.address(range.begin);
    out_.address(range.end);
  }
}

void ListWriter::add(OffsetRange range, ByteView expression) {
  add(range);
  version_ >= 5 ? out_.uleb(expression.size()) : out_.u16(expression.size());
  out_.bytes(expression);
}

void ListWriter::end() {
  if (version_ >= 5) {
    out_.u8(dw::list_end);
    out_.end_length(4); // One header serves all the lists.
  } else {
    add({0, 0});
  }
}

void ScopeWriter::write_children(const Function& function, Address unit_start,
                                 const FileTable& files) {
  function_ = &function;
  unit_start_ = unit_start;
  children_.assign(function.scopes.size() + 1, {});
  for (const SourceVariable& variable : function.variables) {
    children_[variable.scope].variables.push_back(&variable);
  }
  for (std::uint32_t number = 1; number <= function.scopes.size(); ++number) {
    children_[function.scopes[number - 1].parent].scopes.push_back(number);
  }
  write_children_of(0, files);
}

void ScopeWriter::write_children_of(std::uint32_t number, const FileTable& files) {
  for (const SourceVariable* variable : children_[number].variables) {
    write_variable(*variable);
  }
  for (const std::uint32_t inner : children_[number].scopes) {
    write_scope(inner, files);
  }
  entries_.end_children();
}

OffsetRange ScopeWriter::in_unit(OffsetRange range) const {
  const Address shift = abi_.without_mode(function_->address) - unit_start_;
  return {range.begin + shift, range.end + shift};
}

void ScopeWriter::write_scope(std::uint32_t number, const FileTable& files) {
  const SourceScope& scope = function_->scopes[number - 1];
  const bool has_children =
      !children_[number].variables.empty() || !children_[number].scopes.empty();
  entries_.begin(scope.name.empty() ? dw::tag_lexical_block : dw::tag_inlined_subroutine,
                 has_children);
  if (!scope.name.empty()) {
    inlined_uses_[scope.name].push_back(entries_.reference(dw::at_abstract_origin));
    entries_.number(dw::at_call_file, files.number_of(scope.call_file));
    entries_.number(dw::at_call_line, scope.call_line);
  }
  if (scope.ranges.size() == 1) {
    const OffsetRange only = in_unit(scope.ranges.front());
    entries_.code_range(unit_start_ + only.begin, unit_start_ + only.end);
  } else {
    entries_.section_offset(dw::at_ranges, ranges_.begin());
    for (const OffsetRange range : scope.ranges) {
      ranges_.add(in_unit(range));
    }
    ranges_.end();
  }
  entries_.end();
  if (has_children) {
    write_children_of(number, files);
  }
}

Bytes ScopeWriter::expression_for(const VariableLocation& location, const SourceType& type) const {
  Bytes expression;
  {
    ByteWriter out(abi_, expression, 16);
    const auto name_register = [&](std::uint8_t first_short, std::uint8_t extended) {
      out.u8(location.reg < dw::short_registers ? first_short + location.reg : extended);
      if (location.reg >= dw::short_registers) {
        out.uleb(location.reg);
      }
    };
    switch (location.kind) {
    case VariableLocation::Kind::in_register:
      name_register(dw::op_reg0, dw::op_regx);
      break;
    case VariableLocation::Kind::in_memory:
      name_register(dw::op_breg0, dw::op_bregx);
      out.sleb(location.value);
      break;
    case VariableLocation::Kind::in_frame:
      out.u8(dw::op_fbreg);
      out.sleb(location.value);
      break;
    default:
      out.u8(dw::op_implicit_value);
      out.u8(size_of(abi_, type));
    }
  }
  if (location.kind == VariableLocation::Kind::constant) {
    append_unsigned(expression, static_cast<std::uint64_t>(location.value), size_of(abi_, type),
                    abi_.byte_order);
  }
  return expression;
}

void ScopeWriter::write_location_list(const SourceVariable& variable) {
  entries_.section_offset(dw::at_location, locations_.begin());
  const std::vector<VariableLocation>& all = variable.locations;
  for (std::size_t index = 0; index < all.size(); ++index) {
    const OffsetRange range{all[index].at,
                            index + 1 < all.size() ? all[index + 1].at : function_->size};
    if (range.begin != range.end && all[index].kind != VariableLocation::Kind::optimized_out) {
      locations_.add(in_unit(range), expression_for(all[index], *variable.type));
    }
  }
  locations_.end();
}

void ScopeWriter::write_variable(const SourceVariable& variable) {
  entries_.begin(variable.is_parameter ? dw::tag_formal_parameter : dw::tag_variable, false);
  entries_.name(variable.name);
  refer_to(variable.type);
  const VariableLocation* only = only_location(*function_, variable);
  if (only != nullptr && only->kind == VariableLocation::Kind::constant) {
    // The attribute's block is the operation's operand: a size, and then the bytes.
    const Bytes expression = expression_for(*only, *variable.type);
    entries_.attribute(dw::at_const_value, dw::form_block1).bytes(ByteView(expression).subspan(1));
  } else if (only != nullptr && only->kind != VariableLocation::Kind::optimized_out) {
    entries_.expression(dw::at_location, expression_for(*only, *variable.type));
  } else if (only == nullptr && !variable.locations.empty()) {
    write_location_list(variable);
  }
  entries_.end();
}

void ScopeWriter::refer_to(const SourceType* type) {
  if (type != nullptr) {
    type_uses_.push_back({type, entries_.reference(dw::at_type)});
  }
}

void ScopeWriter::write_type(const SourceType& type) {
  using TypeKind = SourceType::Kind;
  const bool has_members = type.kind == TypeKind::structure && !type.members.empty();
  entries_.begin(type.kind == TypeKind::structure ? dw::tag_structure_type
                 : type.kind == TypeKind::pointer ? dw::tag_pointer_type
                                                  : dw::tag_base_type,
                 has_members);
  type.kind == TypeKind::pointer ? refer_to(type.pointee) : entries_.name(type.name);
  entries_.number(dw::at_byte_size, size_of(abi_, type));
  if (type.kind < TypeKind::pointer) {
    constexpr std::array encodings{dw::ate_signed, dw::ate_unsigned, dw::ate_float};
    entries_.attribute(dw::at_encoding, dw::form_data1)
        .u8(encodings.at(static_cast<std::size_t>(type.kind)));
  }
  entries_.end();
  if (!has_members) {
    return;
  }
  for (const SourceMember& member : type.members) {
    entries_.begin(dw::tag_member, false);
    entries_.name(member.name);
    refer_to(member.type);
    Bytes offset; // DWARF 2 takes no plain number here.
    {
      ByteWriter out(abi_, offset, 8);
      out.u8(dw::op_plus_uconst);
      out.uleb(member.offset);
    }
    entries_.expression(dw::at_data_member_location, offset);
    entries_.end();
  }
  entries_.end_children();
}

void ScopeWriter::end_unit(std::size_t unit_offset) {
  ByteWriter& out = entries_.out();
  for (const auto& [name, places] : inlined_uses_) {
    for (const std::size_t place : places) {
      out.patch_u32(place, out.size() - unit_offset);
    }
    entries_.begin(dw::tag_subprogram, false);
    entries_.name(name);
    entries_.attribute(dw::at_inline, dw::form_data1).u8(dw::inl_inlined);
    entries_.end();
  }
  inlined_uses_.clear();

  std::map<const SourceType*, std::size_t> offsets;
  while (!type_uses_.empty()) {
    const TypeUse use = type_uses_.back();
    type_uses_.pop_back();
    const auto [known, is_new] = offsets.try_emplace(use.type, out.size() - unit_offset);
    out.patch_u32(use.place, known->second);
    if (is_new) {
      write_type(*use.type);
    }
  }
}

} // namespace jitrig::emit
