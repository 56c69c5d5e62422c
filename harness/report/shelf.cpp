#include "harness/report/shelf.hpp"

#include "harness/report/json.hpp"
#include "harness/report/mechanism.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace jitrig {
namespace {

// Each line of a pack is one of these letters and a piece of JSON, which belongs to the last above.
constexpr char packed_result = 'r';
constexpr char packed_finding = 'f';
constexpr char packed_listing = 'l';

/// It has no name, so nothing is left behind. Not open if there is no room for it.
FileDescriptor open_nameless_file() {
  try {
    const TemporaryDirectory folder;
    return FileDescriptor(
        open((folder.path() / "listings").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  } catch (const Error&) {
    return {};
  }
}

} // namespace

std::string ListingShelf::pack(std::vector<Result> results) {
  std::string text;
  const auto add_line = [&](char kind, const auto& part) {
    constexpr std::array<std::string_view, 2> on_own_lines{"findings", "listing"};
    text += kind;
    write_json(part, [&](std::string_view piece) { text += piece; }, on_own_lines);
    text += '\n';
  };
  for (Result& result : results) {
    add_line(packed_result, result);
    for (Finding& finding : result.findings) {
      finding.mechanism = mechanism_of(finding);
      add_line(packed_finding, finding);
      if (!finding.listing.empty()) {
        add_line(packed_listing, std::exchange(finding.listing, {}));
      }
    }
  }
  return text;
}

std::vector<Result> ListingShelf::unpack(std::string_view packed) {
  std::vector<Result> results;
  for (const std::string_view line : split(packed, '\n')) {
    if (line.starts_with(packed_result)) {
      results.push_back(parse_json<Result>(line.substr(1)));
    } else if (line.starts_with(packed_finding)) {
      results.back().findings.push_back(parse_json<Finding>(line.substr(1)));
    } else if (line.starts_with(packed_listing)) {
      shelve(line.substr(1), results.back().findings.back());
    }
  }
  for (Result& result : results) {
    result.findings.shrink_to_fit();
  }
  return results;
}

void ListingShelf::shelve(std::string_view listing, Finding& finding) {
  if (!file_.is_open() && !has_failed_) {
    file_ = open_nameless_file();
  }
  has_failed_ = has_failed_ || !file_.write_all(listing);
  if (has_failed_) {
    finding.listing = parse_json<std::vector<ListingLine>>(listing);
  } else {
    finding.shelved = {shared_from_this(), size_, listing.size()};
    size_ += listing.size();
  }
}

std::string ListingShelf::text_of(const ShelvedListing& listing) const {
  std::string text(listing.size, '\0');
  if (pread(file_.get(), text.data(), text.size(), static_cast<off_t>(listing.offset)) !=
      std::ssize(text)) {
    throw_system_error("cannot read a listing back from its temporary file");
  }
  return text;
}

Finding with_listing(Finding finding) {
  if (const ShelvedListing shelved = std::exchange(finding.shelved, {}); shelved.shelf) {
    finding.listing = parse_json<std::vector<ListingLine>>(shelved.shelf->text_of(shelved));
  }
  return finding;
}

} // namespace jitrig
