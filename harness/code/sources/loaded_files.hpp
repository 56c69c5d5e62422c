#pragma once

#include "harness/code/sources/source.hpp"

namespace jitrig {

/// The executable and its libraries, and the places in them where the sources listen.
class LoadedFiles {
public:
  LoadedFiles(CodeMap& code, std::vector<CodeSource*> sources)
      : code_(code), sources_(std::move(sources)) {}

  /// Replaces any files that it overlaps. Returns its hooks.
  std::vector<Address> add(const std::shared_ptr<CodeUnit>& file);
  /// Removes the files whose code starts in `range`, and returns them.
  std::vector<std::shared_ptr<CodeUnit>> remove(AddressRange range);
  /// Unlike the code map, this counts a file's data, where a loader may write stubs.
  const CodeUnit* file_at(Address address) const;

  /// The source that listens at an address without the mode bit, or null.
  CodeSource* listener_at(Address address) const {
    for (const Hook& hook : hooks_) {
      if (hook.address == address) {
        return hook.source;
      }
    }
    return nullptr;
  }
  void audit(Memory& memory) const;

private:
  struct Hook {
    Address address = 0;
    CodeSource* source = nullptr;
  };

  CodeMap& code_;
  std::vector<CodeSource*> sources_;
  std::map<Address, std::shared_ptr<CodeUnit>> files_; ///< By the start of their code.
  std::vector<Hook> hooks_;
};

} // namespace jitrig
