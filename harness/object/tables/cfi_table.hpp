#pragma once

// The entries of .eh_frame and .debug_frame. Their instructions are read only when rows are built.

#include "harness/object/object_file.hpp"
#include "harness/object/range_index.hpp"
#include "harness/object/tables/pointer_encoding.hpp"
#include "harness/support/machine_state.hpp"

#include <map>

namespace jitrig {

/// Every FDE runs its CIE's instructions again. Real CIEs have about 30 bytes.
constexpr std::size_t max_cie_size = 1024;
/// Reading stops after this many entries that cannot be read.
constexpr std::size_t max_cfi_problems = 100;
/// The highest of any ABI is RISC-V's 8191.
constexpr std::uint64_t max_register_number = 0xffff;

struct CfiSection {
  std::string_view name{};
  bool is_eh_frame = false;
  const Abi* abi = nullptr;
  ByteOrder order = ByteOrder::little;
  PointerBases bases{};

  /// Such as ".eh_frame+0x18", for an entry's bytes.
  std::string place_of(ByteView entry) const;
  std::uint64_t offset_of(ByteView entry) const { return entry.data() - bases.section.data(); }
  Address address_of(ByteView entry) const { return bases.section_address + offset_of(entry); }
};

/// A common information entry.
struct Cie {
  const CfiSection* section = nullptr;
  ByteView bytes{};
  ByteView instructions{};
  std::string_view augmentation{};
  std::uint64_t code_alignment = 0;
  std::int64_t data_alignment = 0;
  DwarfRegister return_column = 0;
  std::uint8_t version = 0;
  std::uint8_t address_size = 0;
  std::uint8_t segment_size = 0;
  std::uint8_t address_encoding = 0;
  std::optional<std::uint8_t> lsda_encoding{};
  std::optional<EncodedPointer> personality{};
  bool signal_frame = false;
  bool uses_second_key = false; ///< To sign return addresses.
};

/// A frame description entry.
struct Fde {
  const Cie* cie = nullptr;
  ByteView bytes{};
  ByteView instructions{};
  AddressRange range{};
  Address lsda = 0;
  bool had_mode_bit = false; ///< `range` is without it.
  bool discarded = false;    ///< A linker dropped its code and blanked its address.

  std::string place() const { return cie->section->place_of(bytes); }
};

/// Throws `MalformedData` past `max_register_number`.
DwarfRegister checked_register(std::uint64_t number);

class CfiTable {
public:
  /// `memory` serves indirect addresses; without it they are read from the object.
  explicit CfiTable(const ObjectFile& object, Memory* memory = nullptr);

  /// In the order of the file, .eh_frame first.
  const std::vector<Fde>& fdes() const { return fdes_; }
  /// Why entries could not be read, each with its place.
  const std::vector<std::string>& problems() const { return problems_; }
  bool has_indirect_addresses() const { return has_indirect_addresses_; }
  /// How many FDEs were left out because only the process's memory holds their address.
  std::size_t unresolved_fdes() const { return unresolved_fdes_; }

  /// The innermost where FDEs overlap, and that of .eh_frame where both sections have one.
  const Fde* find(Address address) const;
  const RangeIndex& index() const { return index_; }
  /// For a reader that prefers .debug_frame.
  const RangeIndex& debug_frame_index() const { return debug_frame_index_; }

private:
  struct Section {
    CfiSection facts{};
    std::map<std::uint64_t, Cie> cies{}; ///< By offset.
  };

  void read_section(Section& section, const ObjectFile& object, Memory* memory);
  void read_entry(Section& section, ByteView entry, const ObjectFile& object, Memory* memory);
  static const Cie& cie_at(Section& section, std::uint64_t offset);

  std::vector<std::unique_ptr<Section>> sections_;
  std::vector<Fde> fdes_;
  std::vector<std::string> problems_;
  RangeIndex index_;
  RangeIndex debug_frame_index_;
  std::size_t unresolved_fdes_ = 0;
  bool has_indirect_addresses_ = false;
};

} // namespace jitrig
