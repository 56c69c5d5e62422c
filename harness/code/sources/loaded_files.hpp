#pragma once

#include "harness/code/sources/source.hpp"
#include <unordered_map>

namespace jitrig {

/// The executable and its libraries, and the places in them where the sources listen.
class LoadedFiles {
public:
  LoadedFiles(CodeMap& code, std::vector<CodeSource*> sources)
      : code_(code), sources_(std::move(sources)) {}

  /// Before any file.
  void add_source(CodeSource& source) { sources_.push_back(&source); }
  /// Replaces any files that it overlaps. Returns its hooks.
  std::vector<Address> add(const std::shared_ptr<CodeUnit>& file);
  /// Removes the files whose code starts in `range`, and returns them.
  std::vector<std::shared_ptr<CodeUnit>> remove(AddressRange range);
  /// Unlike the code map, this counts a file's data, where a loader may write stubs.
  const CodeUnit* file_at(Address address) const;

  /// The source that listens at an address without the mode bit, or null.
  CodeSource* listener_at(Address address) const {
    const auto hook = hooks_.find(address);
    return hook != hooks_.end() ? hook->second : nullptr;
  }
  void audit(Memory& memory) const;
  /// Grows whenever a file comes or goes.
  std::uint64_t version() const { return version_; }

private:
  CodeMap& code_;
  std::vector<CodeSource*> sources_;
  std::map<Address, std::shared_ptr<CodeUnit>> files_; ///< By the start of their code.
  std::unordered_map<Address, CodeSource*> hooks_;
  std::uint64_t version_ = 0;
};

} // namespace jitrig
