#pragma once

#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

enum class FrameAddressing : std::uint8_t { absolute, text_relative, pc_relative };

struct FrameFormat {
  FrameSection section = FrameSection::eh_frame;
  FrameAddressing addressing = FrameAddressing::absolute; ///< `.debug_frame` is always absolute.
  /// The address of `.text` for `text_relative`, and of the table itself for `pc_relative`.
  Address base = 0;
  std::uint8_t dwarf_version = 4; ///< Chooses the CIE version in `.debug_frame`.
  /// With one, an `.eh_frame` is followed by its functions' handlers.
  Address personality = 0;
};

/// Replaces `table` with the contents of `.eh_frame` or `.debug_frame`. Each function stands alone
/// here, so they may overlap or differ from their symbols.
Error write_frame_table(const Abi& abi, std::span<const Function> functions,
                        const FrameFormat& format, Bytes& table);

/// Where each FDE starts in an `.eh_frame` that was written here. They are in the order of the
/// functions that have rows.
std::vector<std::size_t> find_fdes(const Abi& abi, ByteView table);

} // namespace jitrig::emit
