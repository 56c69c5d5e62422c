#include "harness/code/publication.hpp"

#include "harness/code/made_object.hpp"

#include <chrono>

namespace jitrig {

Time current_time() {
  return static_cast<Time>(
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

Bytes read_listed_code(AddressRange function, Memory& memory) {
  return read_readable(
      memory, {function.begin, function.begin + std::min(function.size(), max_listed_code)});
}

std::string unit_name(Origin origin) {
  return origin == Origin::jitdump    ? "jitdump"
         : origin == Origin::perf_map ? "perf map"
                                      : "unpublished code";
}

std::shared_ptr<CodeUnit> make_unit(const Abi& abi, const Publication& publication) {
  // perf puts the table at the next multiple of 8 after the code, and the search table after that.
  const Address after = publication.range(abi).begin + align_up(publication.size, 8);
  std::vector<PlacedSection> sections;
  if (!publication.table.empty()) {
    sections = {{".eh_frame", after, publication.table},
                {".eh_frame_hdr", after + publication.table.size(), publication.search_table}};
  }
  const bool has_all_code = publication.code.size() == publication.size;
  return std::make_shared<CodeUnit>(make_object(abi,
                                                {.name = publication.name,
                                                 .address = publication.address,
                                                 .size = publication.size,
                                                 .lines = publication.lines},
                                                has_all_code ? publication.code : ByteView(),
                                                sections),
                                    unit_name(publication.origin), publication.origin);
}

std::shared_ptr<CodeUnit> make_empty_unit(const Abi& abi, Origin origin) {
  return std::make_shared<CodeUnit>(make_object(abi, std::span<const emit::Function>(), {}),
                                    unit_name(origin), origin);
}

} // namespace jitrig
