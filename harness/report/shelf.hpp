// Listings are most of what a survey finds, and few are ever read. They wait in a file.
#pragma once

#include "harness/report/result.hpp"
#include "harness/support/files.hpp"

#include <span>

namespace jitrig {

class ListingShelf : public std::enable_shared_from_this<ListingShelf> {
public:
  /// What a child process hands to `unpack`. It has no zero byte.
  static std::string pack(std::vector<Result> results);
  /// A listing that cannot be shelved, as on a full disk, stays in its finding.
  std::vector<Result> unpack(std::string_view packed);

  /// As JSON.
  std::string text_of(const ShelvedListing& listing) const;

private:
  void shelve(std::string_view listing, Finding& finding);

  FileDescriptor file_;
  std::uint64_t size_ = 0;
  bool has_failed_ = false;
};

/// A copy that has its listing at hand.
Finding with_listing(Finding finding);

} // namespace jitrig
