#include "harness/code/sources/loaded_files.hpp"

namespace jitrig {

std::vector<Address> LoadedFiles::add(const std::shared_ptr<CodeUnit>& file) {
  remove(file->extent());
  const std::vector<AddressRange> ranges = file->claimed_ranges();
  files_[ranges.empty() ? file->extent().begin : ranges.front().begin] = file;
  code_.add(file);
  ++version_;
  if ((file->readers() & reader_bit(Reader::exceptions)) != 0) {
    code_.thrower.add(*file);
  }
  std::vector<Address> addresses;
  for (CodeSource* source : sources_) {
    for (const Address address : source->on_file_loaded(*file)) {
      hooks_[address] = source;
      addresses.push_back(address);
    }
  }
  return addresses;
}

std::vector<std::shared_ptr<CodeUnit>> LoadedFiles::remove(AddressRange range) {
  std::vector<std::shared_ptr<CodeUnit>> gone;
  for (auto at = files_.lower_bound(range.begin); at != files_.end() && at->first < range.end;
       at = files_.erase(at)) {
    const CodeUnit& file = *gone.emplace_back(at->second);
    code_.remove(file);
    code_.thrower.remove(file);
    ++version_;
    std::erase_if(hooks_, [&](const auto& hook) { return file.extent().contains(hook.first); });
    for (CodeSource* source : sources_) {
      source->on_file_unloaded(file);
    }
  }
  return gone;
}

const CodeUnit* LoadedFiles::file_at(Address address) const {
  const auto after = files_.upper_bound(address);
  for (const auto near : {after, after == files_.begin() ? after : std::prev(after)}) {
    if (near != files_.end() && near->second->extent().contains(address)) {
      return near->second.get();
    }
  }
  return nullptr;
}

void LoadedFiles::audit(Memory& memory) const {
  for (CodeSource* source : sources_) {
    source->audit(memory);
  }
}

} // namespace jitrig
