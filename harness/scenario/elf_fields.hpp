#pragma once

#include "targets/bytes.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace jitrig::scenario {

/// Reads and overwrites an ELF file's fields in place, by their names in <elf.h>, and leaves every
/// other byte as it is. Whatever lies outside the file throws `std::invalid_argument`.
class ElfFields {
public:
  struct Field {
    std::uint64_t offset = 0;
    std::size_t size = 0;
  };

  explicit ElfFields(Bytes& file);

  /// The names that start with `prefix`, such as "sh_".
  static std::vector<std::string> names(std::string_view prefix);

  Field header(std::string_view name) const { return locate(0, name); }
  Field section(std::size_t index, std::string_view name) const;
  Field symbol(std::size_t index, std::string_view name) const;

  std::uint64_t get(Field field) const;
  void set(Field field, std::uint64_t value);
  std::span<std::uint8_t> bytes(std::uint64_t offset, std::uint64_t size) const;

  std::size_t section_count() const { return get(header("e_shnum")); }
  std::string section_name(std::size_t index) const;
  std::optional<std::size_t> find_section(std::string_view name) const;
  /// Of `.symtab`.
  std::size_t symbol_count() const;
  std::string symbol_name(std::size_t index) const;

private:
  Field locate(std::uint64_t base, std::string_view name) const;
  std::string string_at(std::size_t table, std::uint64_t offset) const;
  std::size_t symbol_table() const;

  Bytes& file_;
  bool is_64_bit_ = false;
  ByteOrder order_ = ByteOrder::little;
};

} // namespace jitrig::scenario
