#include "harness/unwind/cfi/listing.hpp"

#include "harness/support/text.hpp"
#include "harness/unwind/cfi/instruction.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

std::string list_instructions(ByteView instructions, const Cie& cie, Address function) {
  using enum CfiInstruction::Action;
  std::string text;
  Address location = function;
  try {
    for (ByteReader reader(instructions, cie.section->order); !reader.at_end();) {
      const std::size_t start = reader.position();
      const CfiInstruction instruction = read_cfi_instruction(reader, cie, function);
      text += fmt::format("  {:<12} {}", to_hex(reader.since(start)), describe(instruction, cie));
      if (instruction.action == advance) {
        location += instruction.value;
        text += fmt::format(" to {:#x}", location);
      } else if (instruction.action == set_location) {
        location = instruction.value;
      }
      text += '\n';
    }
  } catch (const MalformedData& error) {
    text += fmt::format("  malformed: {}\n", error.what());
  }
  return text;
}

} // namespace

std::string list_entry(const Cie& cie) {
  std::string text = fmt::format(
      "CIE at {}: version {}, augmentation \"{}\", code alignment {}, data alignment {}, return "
      "column {}, addresses {}",
      cie.section->place_of(cie.bytes), cie.version, printable(cie.augmentation),
      cie.code_alignment, cie.data_alignment, cie.return_column,
      describe_encoding(cie.address_encoding));
  if (cie.personality) {
    text += fmt::format(", personality {}{:#x}", cie.personality->is_indirect ? "*" : "",
                        cie.personality->address);
  }
  return text + '\n' + list_instructions(cie.instructions, cie, 0);
}

std::string list_entry(const Fde& fde) {
  const std::string lsda = fde.lsda != 0 ? fmt::format(", LSDA {:#x}", fde.lsda) : "";
  return fmt::format("FDE at {}: {:#x}..{:#x}, CIE {:#x}{}\n{}", fde.place(), fde.range.begin,
                     fde.range.end, fde.cie->section->offset_of(fde.cie->bytes), lsda,
                     list_instructions(fde.instructions, *fde.cie, fde.range.begin));
}

} // namespace jitrig
