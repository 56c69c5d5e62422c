#include "harness/unwind/unwinders.hpp"

#include "harness/support/text.hpp"
#include "harness/unwind/assembly/assembly_unwinder.hpp"
#include "harness/unwind/cfi/cfi_unwinder.hpp"
#include "harness/unwind/descriptors/descriptor_unwinder.hpp"
#include "harness/unwind/exidx/exidx_unwinder.hpp"
#include "harness/unwind/frame_pointer/frame_pointer_unwinder.hpp"
#include "harness/unwind/sframe/sframe_table.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

/// In the order of `UnwinderKind`.
constexpr std::array<std::string_view, 6> unwinder_spellings{
    "cfi", "exidx", "assembly", "descriptors", "frame-pointer", "sframe"};

} // namespace

std::string_view unwinder_name(UnwinderKind kind) {
  return unwinder_spellings[static_cast<std::size_t>(kind)];
}

std::vector<std::string> unwinder_names() {
  return {unwinder_spellings.begin(), unwinder_spellings.end()};
}

UnwinderKind parse_unwinder_kind(std::string_view name) {
  const auto* found = std::ranges::find(unwinder_spellings, to_lower(name));
  if (found == unwinder_spellings.end()) {
    throw Error(fmt::format("unknown unwinder '{}': the unwinders are {}", printable(name),
                            join_as_prose(unwinder_names())));
  }
  return static_cast<UnwinderKind>(found - unwinder_spellings.begin());
}

std::unique_ptr<Unwinder> make_unwinder(const UnwinderOptions& options, const ObjectFile& object) {
  switch (options.kind) {
  case UnwinderKind::cfi:
    return std::make_unique<CfiUnwinder>(object, options.profile);
  case UnwinderKind::exidx:
    return std::make_unique<ExidxUnwinder>(object);
  case UnwinderKind::assembly:
    return std::make_unique<AssemblyUnwinder>(object);
  case UnwinderKind::frame_pointer:
    return std::make_unique<FramePointerUnwinder>(object.abi());
  case UnwinderKind::sframe:
    return std::make_unique<SframeUnwinder>(object);
  case UnwinderKind::descriptors:
    break;
  }
  return std::make_unique<DescriptorUnwinder>(object, options.descriptors);
}

bool uses_arm_tables(const UnwinderOptions& options, const ObjectFile& object, Address address) {
  const bool consults_them =
      options.kind == UnwinderKind::exidx ||
      (options.kind == UnwinderKind::cfi && object.cfi().find(address) == nullptr);
  const ExidxEntry* entry = consults_them ? object.exidx().find(address) : nullptr;
  return entry != nullptr && !entry->cannot_unwind();
}

} // namespace jitrig
