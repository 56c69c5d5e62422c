// Who made a piece of a file's code, and so whom to send its faults to.
#pragma once

#include "harness/object/compile_units.hpp"

namespace jitrig {

class Producers {
public:
  /// `path` is the file's, by which its debug file is found. Nothing is read until it is needed.
  Producers(const ObjectFile& object, std::filesystem::path path)
      : object_(object), path_(std::move(path)) {}

  /// Such as "GCC 12.2.0", "hand-written assembly" or "the linker". With no address, the file's.
  std::string at(std::optional<Address> address);
  /// For code whose table is missing or wrong, which may itself show that no compiler wrote it.
  std::string of_faulty_code(Address address);

private:
  std::string recorded_at(Address address);
  std::string of_file();
  bool looks_hand_written(Address address);

  const ObjectFile& object_;
  std::filesystem::path path_;
  std::optional<CompileUnits> units_;
  std::optional<std::string> of_file_;
  std::optional<bool> is_built_with_tables_;
};

} // namespace jitrig
