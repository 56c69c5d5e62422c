#pragma once

#include "harness/object/object_file.hpp"
#include "harness/unwind/assembly/profile.hpp"
#include "targets/target.hpp"

namespace jitrig {
class RowBookmarks;
}

namespace jitrig::assembly {

/// The largest function that is analysed.
constexpr std::uint64_t max_function_size = std::uint64_t{1} << 19U;

using FunctionFilter = std::function<bool(const FunctionSymbol&)>;

/// What a profile leaves out, so that it can convict a table with certainty.
enum class Doubt : std::uint8_t {
  none,
  /// A guessed block would spoil what is known where it joins the rest. And where the rows change
  /// across a call, their author may know that it never returns.
  assumed_paths,
};

/// Builds the profiles of one object's functions.
class Profiler {
public:
  explicit Profiler(const ObjectFile& object);

  const ObjectFile& object() const { return object_; }
  Decoder& decoder() const { return *decoder_; }

  /// The symbol that holds an address without the mode bit, or failing that a nameless FDE.
  std::optional<FunctionSymbol> function_at(Address address) const;
  /// All of them, ascending, with one name each.
  std::vector<FunctionSymbol> functions() const;
  /// Whether the kernel starts the program there, so that it has no caller.
  bool is_program_entry(const FunctionSymbol& function) const;
  /// From `memory`, or else from the object. Empty unless all of it is there.
  Bytes code_of(AddressRange range, Memory* memory) const;

  /// Assumes that a call enters the function, unless `on_entry` gives what execution showed there.
  Profile profile(const FunctionSymbol& function, ByteView code, Memory* memory,
                  const std::optional<FrameState>& on_entry = {}, Doubt doubt = {});
  /// The rows of the FDE that holds `range`'s start, as far as they can be read.
  std::vector<Row> declared_rows(AddressRange range) const;

private:
  std::string why_not_called(const FunctionSymbol& function, Offset first_work) const;
  std::int64_t popped_by(Address callee, Memory* memory);

  ObjectFile object_;
  Decoder* decoder_;
  std::map<Address, std::int64_t> popped_;
  std::shared_ptr<RowBookmarks> bookmarks_;
};

/// Whether it describes a function that has just been called.
bool is_row_of_a_call(const Abi& abi, const Row& row);
/// The row in a list that holds an address, or null.
const Row* row_holding(const std::vector<Row>& rows, Address address);

} // namespace jitrig::assembly
