#pragma once

#include "harness/object/elf_image.hpp"

#include <elfutils/libdw.h>

#include <map>

namespace jitrig {

/// Whether it has a section of this name, such as "debug_line", compressed or not.
bool has_debug_section(const ElfImage& image, const std::string& name);

/// The debug sections, relocated and decompressed for as long as this lives.
class DebugSections {
public:
  explicit DebugSections(const ElfImage& image);

  /// Null where libdw refuses them.
  Dwarf* dwarf() const { return dwarf_.get(); }
  /// The first entry of each unit; none unless all could be relocated.
  std::vector<Dwarf_Die> units() const;
  bool is_wholly_relocated() const { return other_problems_.empty(); }
  ByteView bytes(const std::string& name) { return bytes_[name]; }
  const std::vector<RelocationProblem>& line_problems() const { return line_problems_; }

private:
  Bytes copy_;
  ElfHandle elf_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
  std::map<std::string, ByteView> bytes_;
  std::vector<RelocationProblem> line_problems_;
  std::vector<RelocationProblem> other_problems_;
};

/// With the load bias, and without the mode bit. None is empty.
std::vector<AddressRange> ranges_of_entry(const ElfImage& image, Dwarf_Die entry);

/// Debuggers take DWARF 3's forms of a location in a later unit too, but libdw does not. Returns
/// the later form that has the same bytes, if there is one.
unsigned readable_form(Dwarf_Attribute location);

/// One part of a location attribute. Without a list, there is one, which holds everywhere.
struct LocationPart {
  std::optional<AddressRange> range{};
  std::span<const Dwarf_Op> operations{};
};

/// As far as libdw can read them.
std::vector<LocationPart> location_parts(const ElfImage& image, Dwarf_Die entry,
                                         unsigned attribute);

} // namespace jitrig
