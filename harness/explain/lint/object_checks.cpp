#include "harness/explain/lint/linter.hpp"
#include "harness/object/byte_reader.hpp"
#include "harness/support/text.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

std::string_view endianness(ByteOrder order) {
  return order == ByteOrder::big ? "big-endian" : "little-endian";
}

/// These all start with the length of their first entry, which fits in one byte order only.
const ObjectSection* find_swapped_section(const ObjectFile& object) {
  for (const std::string_view name : {".eh_frame", ".debug_frame", ".debug_info", ".debug_line"}) {
    const ObjectSection* section = object.find_section(name);
    if (section == nullptr || section->bytes.size() < 4 || section->is_compressed()) {
      continue;
    }
    const auto fits = [&](ByteOrder order) {
      return load_unsigned(section->bytes.first(4), order) <= section->bytes.size() - 4;
    };
    if (!fits(object.byte_order()) && (fits(ByteOrder::little) || fits(ByteOrder::big))) {
      return section;
    }
  }
  return nullptr;
}

void lint_section(Linter& linter, const ObjectSection& section) {
  const std::string name = printable(section.name);
  if (section.bytes_missing && section.is_code()) {
    linter.report(
        "progbits-without-bytes", Severity::object,
        fmt::format("{} is PROGBITS, but its {} are not in the object; it should be NOBITS", name,
                    counted(section.range.size(), "byte")));
  } else if (section.bytes_missing) {
    linter.report("malformed-elf", Severity::object,
                  fmt::format("{} reaches past the end of the object", name));
  }
  if (section.is_code() && (section.declared_address & linter.abi().mode_mask) != 0) {
    linter.report(
        "mode-bit-in-section", Severity::object,
        fmt::format("the address {:#x} of {} has the mode bit, which only a symbol should",
                    section.declared_address, name));
  }
}

void lint_eh_frame_address(Linter& linter) {
  const auto is_placed_code = [](const ObjectSection& other) {
    return other.is_code() && other.declared_address != 0;
  };
  const ObjectSection* section = linter.object().find_section(".eh_frame");
  if (section != nullptr && section->is_allocated() && section->declared_address == 0 &&
      std::ranges::any_of(linter.object().sections(), is_placed_code)) {
    linter.report("eh-frame-at-zero", Severity::warning,
                  ".eh_frame is allocatable at address 0, so it overlaps that of every other "
                  "object and slows GDB's registrations; drop SHF_ALLOC");
  }
}

} // namespace

bool lint_identity(Linter& linter) {
  const ObjectFile& object = linter.object();
  const Abi& expected = linter.options().abi != nullptr ? *linter.options().abi : object.abi();
  if (expected.elf_machine != object.abi().elf_machine ||
      expected.address_size != object.abi().address_size) {
    linter.report("wrong-target", Severity::object,
                  fmt::format("the object is for {}, but the code is for {}", object.abi().name,
                              expected.name));
    return false;
  }
  if (expected.byte_order != object.byte_order()) {
    if (linter.options().abi == nullptr && elf_facts(expected).is_bi_endian) {
      linter.leave_unchecked(fmt::format("the byte order: the object is {}, unlike the target {}",
                                         endianness(object.byte_order()), expected.name));
      return true;
    }
    linter.report("wrong-byte-order", Severity::object,
                  fmt::format("the object is {}, but {} is {}", endianness(object.byte_order()),
                              expected.name, endianness(expected.byte_order)));
    return false;
  }
  if (const ObjectSection* section = find_swapped_section(object)) {
    linter.report("wrong-byte-order", Severity::object,
                  fmt::format("the object is {}, but its {} is written in the other byte order",
                              endianness(object.byte_order()), section->name));
    return false;
  }
  return true;
}

void lint_sections(Linter& linter) {
  for (const ObjectSection& section : linter.object().sections()) {
    lint_section(linter, section);
  }
  lint_eh_frame_address(linter);
  report_relocations(linter, linter.object().relocation_problems());
}

void report_relocations(Linter& linter, const std::vector<RelocationProblem>& problems) {
  for (const RelocationProblem& problem : problems) {
    if (problem.kind == RelocationProblem::Kind::unknown_type) {
      linter.report("unknown-relocation", Severity::warning,
                    problem.message + ", and was not applied");
    } else {
      const bool of_fde =
          problem.kind == RelocationProblem::Kind::overflow && problem.section.ends_with("_frame");
      linter.report(of_fde ? "fde-address-overflow" : "bad-relocation", Severity::object,
                    problem.message);
    }
  }
}

} // namespace jitrig
