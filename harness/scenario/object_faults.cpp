#include "harness/scenario/elf_fields.hpp"
#include "harness/scenario/faults.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::scenario {

namespace {

using Locator = std::function<ElfFields::Field(const ElfFields&, std::uint64_t file_size)>;

constexpr std::int64_t max_position = std::int64_t{1} << 32U;

std::size_t section_index(const ElfFields& elf, const std::string& name) {
  if (const std::optional<std::size_t> index = elf.find_section(name)) {
    return *index;
  }
  Names known;
  for (std::size_t i = 1; i < elf.section_count(); ++i) {
    known.push_back(elf.section_name(i));
  }
  throw std::invalid_argument(
      fmt::format("a fault names the section '{}', and there are {}", name, join_as_prose(known)));
}

std::string read_field_name(const Value& value, std::string_view prefix) {
  const Names names = ElfFields::names(prefix);
  return names.at(value.choice(names));
}

Locator read_symbol_field(const Table& fault) {
  return [name = fault.require("symbol").name(),
          field = read_field_name(fault.require("field"), "st_")](const ElfFields& elf,
                                                                  std::uint64_t) {
    for (std::size_t i = 1; i < elf.symbol_count(); ++i) {
      if (elf.symbol_name(i) == name) {
        return elf.symbol(i, field);
      }
    }
    throw std::invalid_argument(fmt::format("a fault names '{}', which is no symbol", name));
  };
}

Locator read_position(const Table& fault, std::size_t size) {
  const std::optional<Value> section = fault["section"];
  return [name = section ? section->name() : "", size,
          at = fault.require("at").integer(-max_position, max_position)](const ElfFields& elf,
                                                                         std::uint64_t extent) {
    std::uint64_t start = 0;
    if (!name.empty()) {
      start = elf.get(elf.section(section_index(elf, name), "sh_offset"));
      extent = elf.get(elf.section(section_index(elf, name), "sh_size"));
    }
    const std::uint64_t offset = static_cast<std::uint64_t>(at) + (at < 0 ? extent : 0);
    if (offset > extent || size > extent - offset) {
      throw std::invalid_argument(fmt::format("a fault at {} is outside {}, which has {}", at,
                                              name.empty() ? "the file" : name,
                                              counted(extent, "byte")));
    }
    return ElfFields::Field{start + offset, size};
  };
}

Locator read_locator(const Table& fault) {
  const Value where = fault.require_one_of({"header", "field", "at"});
  if (where.key() == "at") {
    fault.forbid({"symbol"}, "goes with 'field'");
    return read_position(fault, fault.require("size").number<std::size_t>(1, 8));
  }
  fault.forbid({"size"}, "goes with 'at'");
  if (where.key() == "header") {
    fault.forbid({"section", "symbol"}, "does not go with 'header'");
    return [field = read_field_name(where, "e_")](const ElfFields& elf, std::uint64_t) {
      return elf.header(field);
    };
  }
  const Value owner = fault.require_one_of({"section", "symbol"});
  if (owner.key() == "symbol") {
    return read_symbol_field(fault);
  }
  return [name = owner.name(), field = read_field_name(where, "sh_")](const ElfFields& elf,
                                                                      std::uint64_t) {
    return elf.section(section_index(elf, name), field);
  };
}

ObjectEdit read_object_fault(const Table& fault) {
  const Value change =
      fault.require_one_of({"value", "add", "set_bits", "clear_bits", "hex", "truncate"});
  if (change.key() == "truncate") {
    fault.forbid({"header", "section", "symbol", "field", "at", "size"},
                 "does not go with 'truncate'");
    return [to = change.integer(-max_position, max_position)](Bytes& file) {
      const auto size = static_cast<std::int64_t>(file.size());
      file.resize(
          static_cast<std::size_t>(std::clamp<std::int64_t>(to < 0 ? size + to : to, 0, size)));
    };
  }
  if (change.key() == "hex") {
    fault.forbid({"header", "symbol", "field", "size"}, "does not go with 'hex'");
    return [bytes = change.bytes(),
            locate = read_position(fault, change.bytes().size())](Bytes& file) {
      const ElfFields elf(file);
      std::ranges::copy(bytes, elf.bytes(locate(elf, file.size()).offset, bytes.size()).begin());
    };
  }
  return [how = change.key(), operand = change.word(), locate = read_locator(fault)](Bytes& file) {
    ElfFields elf(file);
    const ElfFields::Field field = locate(elf, file.size());
    const std::uint64_t old = elf.get(field);
    elf.set(field, how == "value"      ? operand
                   : how == "add"      ? old + operand
                   : how == "set_bits" ? old | operand
                                       : old & ~operand);
  };
}

} // namespace

std::vector<ObjectEdit> read_object_faults(const Value& list) {
  std::vector<ObjectEdit> edits;
  for (const Table& fault :
       list.tables({"header", "section", "symbol", "field", "at", "size", "value", "add",
                    "set_bits", "clear_bits", "hex", "truncate"})) {
    edits.push_back(read_object_fault(fault));
  }
  if (edits.empty()) {
    return {};
  }
  // One of several may set a field to what it already is, so that a scenario need not know which.
  return {[edit = in_turn(std::move(edits))](Bytes& file) {
    const Bytes before = file;
    edit(file);
    if (file == before) {
      throw Unsupported("the faults change nothing on this target");
    }
  }};
}

} // namespace jitrig::scenario
