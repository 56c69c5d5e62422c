#pragma once

#include "emitters/library/debug_writer.hpp"
#include "emitters/library/entry_writer.hpp"
#include "emitters/library/line_writer.hpp"

#include <memory>

namespace jitrig::emit {

/// A section of range lists or of location lists. Offsets count from the unit's first byte of code.
class ListWriter {
public:
  ListWriter(const Abi& abi, std::uint8_t version, Bytes& section)
      : abi_(abi), version_(version), out_(abi, section, 0) {}

  /// Returns the list's offset in the section.
  std::size_t begin();
  void add(OffsetRange range);
  void add(OffsetRange range, ByteView expression);
  void end();

private:
  const Abi& abi_;
  std::uint8_t version_;
  ByteWriter out_;
};

/// Writes what is inside functions: scopes and variables, and the entries that those refer to.
class ScopeWriter {
public:
  ScopeWriter(const Abi& abi, EntryWriter& entries, DebugSections& sections)
      : abi_(abi), entries_(entries), ranges_(abi, entries.version(), sections.ranges),
        locations_(abi, entries.version(), sections.locations) {}

  /// Just after the function's own entry.
  void write_children(const Function& function, Address unit_start, const FileTable& files);
  /// Writes the types and the inlined functions that the unit at this offset has used.
  void end_unit(std::size_t unit_offset);

private:
  struct Children {
    std::vector<const SourceVariable*> variables{};
    std::vector<std::uint32_t> scopes{};
  };
  struct TypeUse {
    const SourceType* type = nullptr;
    std::size_t place = 0;
  };

  void write_children_of(std::uint32_t number, const FileTable& files);
  void write_scope(std::uint32_t number, const FileTable& files);
  void write_variable(const SourceVariable& variable);
  void write_location_list(const SourceVariable& variable);
  Bytes expression_for(const VariableLocation& location, const SourceType& type) const;
  OffsetRange in_unit(OffsetRange range) const;
  void refer_to(const SourceType* type);
  void write_type(const SourceType& type);

  const Abi& abi_;
  EntryWriter& entries_;
  ListWriter ranges_;
  ListWriter locations_;

  const Function* function_ = nullptr;
  Address unit_start_ = 0;
  std::vector<Children> children_; ///< Of the function, and then of each of its scopes.

  std::vector<TypeUse> type_uses_;
  std::map<std::string_view, std::vector<std::size_t>> inlined_uses_; ///< Places, by name.
};

} // namespace jitrig::emit
