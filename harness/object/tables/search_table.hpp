#pragma once

#include "harness/object/object_file.hpp"

namespace jitrig {

/// .eh_frame_hdr, by which a process finds its own FDEs.
struct SearchTable {
  struct Entry {
    Address code = 0;
    Address fde = 0;
  };

  Address eh_frame = 0;
  std::optional<std::vector<Entry>> entries{}; ///< Nothing when the linker left the table out.
};

/// Throws `MalformedData`.
SearchTable read_search_table(const Abi& abi, ByteOrder order, const ObjectSection& section);

} // namespace jitrig
