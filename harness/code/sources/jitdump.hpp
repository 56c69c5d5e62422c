// jit-PID.dump, read as `perf inject --jit` reads it. That makes an ELF file of each load, with the
// lines and the unwinding record that came just before it.
//
// https://github.com/torvalds/linux/blob/master/tools/perf/Documentation/jitdump-specification.txt
#pragma once

#include "harness/code/made_object.hpp"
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

  Units read(ByteView bytes, bool is_all) override;

  /// How grave it is that the last record is cut short. A program that ends without flushing its
  /// buffer loses only that record.
  Severity truncation = Severity::object;

private:
  struct Unwinding {
    Bytes table{};
    Bytes header{};
  };

  std::size_t whole_size(ByteView bytes);
  void read_header(ByteReader reader);
  void read_record(ByteReader reader, Units& units);
  void read_load(ByteReader& reader, Units& units);
  void read_move(ByteReader& reader, Units& units);
  void read_lines(ByteReader& reader);
  void read_unwinding(ByteReader& reader);
  std::shared_ptr<CodeUnit> place(emit::Function function, ByteView code, ByteView table,
                                  ByteView header) const;
  void refuse(std::string_view cause, Severity severity = Severity::object);

  ByteOrder order_ = ByteOrder::little;
  // For the next load. The lines have whole addresses until then.
  std::vector<emit::Line> lines_;
  Unwinding unwinding_;
  std::unordered_map<std::uint64_t, std::shared_ptr<CodeUnit>> by_index_;
};

} // namespace jitrig
