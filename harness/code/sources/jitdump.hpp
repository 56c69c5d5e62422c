// jit-PID.dump, read as `perf inject --jit` reads it. That makes an ELF file of each load, with the
// lines and the unwinding record that came just before it.
//
// https://github.com/torvalds/linux/blob/master/tools/perf/Documentation/jitdump-specification.txt
#pragma once

#include "harness/code/sources/source.hpp"
#include "harness/object/byte_reader.hpp"

#include <unordered_map>

namespace jitrig {

constexpr std::uint64_t max_jitdump_record = std::uint64_t{1} << 28U;

/// Longer names of source files are cut here.
constexpr std::size_t max_jitdump_file_name = 1024;

bool has_jitdump_magic(ByteView bytes);

/// What the header of a file with that magic is for. Of two widths, it is the wider. Throws
/// `Error`.
const Abi& abi_of_jitdump(ByteView bytes);

class Jitdump final : public PerfFile {
public:
  using PerfFile::PerfFile;

  Publications read(ByteView bytes, bool is_all) override;

  /// Passes over the whole records at the front, for a reader elsewhere. Returns their size, or
  /// that of all the bytes if the file makes no sense.
  std::size_t skip(ByteView bytes);

  /// Whether the header says that stamps count the CPU's cycles.
  bool has_cpu_stamps() const { return has_cpu_stamps_; }

  /// How grave it is that the last record is cut short. A program that ends without flushing its
  /// buffer loses only that record.
  Severity truncation = Severity::object;

private:
  std::size_t whole_size(ByteView bytes);
  void read_header(ByteReader reader);
  void read_record(ByteReader reader, Publications& publications);
  void read_load(ByteReader& reader, Time stamp, Publications& publications);
  void read_move(ByteReader& reader, Time stamp, Publications& publications);
  void read_lines(ByteReader& reader);
  void read_unwinding(ByteReader& reader);
  void refuse(std::string_view cause, Severity severity = Severity::object);

  ByteOrder order_ = ByteOrder::little;
  bool has_cpu_stamps_ = false;
  bool is_closed_ = false;
  std::optional<Address> lines_address_; ///< Of the code that the waiting lines are for.
  /// The lines and the table for the next load. The lines have whole addresses until then.
  Publication next_;
  /// What a move needs of each load.
  std::unordered_map<std::uint64_t, Publication> by_index_;
};

} // namespace jitrig
