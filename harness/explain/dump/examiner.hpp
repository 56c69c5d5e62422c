// Prints and lints one file of any kind that `jitrig dump` takes.
#pragma once

#include "harness/code/chooser.hpp"
#include "harness/explain/dump/dump.hpp"

#include <filesystem>

namespace jitrig {

struct ExaminerOptions {
  DumpOptions parts{};
  bool profile = false;
  bool lint = false;
  bool suggest = false;
  Readers required = 0; ///< Those for whom all code must have a table.
  std::vector<PrivateConvention> conventions{};
  std::vector<std::string> addresses{}; ///< At which to print the row, in hex.
  std::filesystem::path code{};         ///< Of NOBITS text.
  const Abi* abi = nullptr;             ///< That the file must be for.
  /// One among many need not be for a target of ours, nor have a function that is selected.
  bool is_among_many = false;
};

enum class FileKind : std::uint8_t { other, elf, archive, jitdump };

/// By its first bytes. A pipe is left unread, as `other`.
FileKind kind_of_file(const std::filesystem::path& path);

/// A result called `name`, or one for each member of an archive. It is PASS whatever the findings;
/// UNSUPPORTED where there was nothing to check; or ERROR.
std::vector<Result> examine_file(const std::filesystem::path& path, const std::string& name,
                                 const ExaminerOptions& options, const TextSink& print);

} // namespace jitrig
