#include "harness/check/idle_functions.hpp"

#include "harness/engine/native/tracee.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// Those that start at one address, by how they were published.
using IdleHere = std::map<Origin, std::vector<FunctionReport>>;

struct Start {
  const CodeUnit* unit = nullptr;
  Address address = 0;

  friend auto operator<=>(const Start&, const Start&) = default;
};

constexpr std::string_view never_ran = " never ran";
/// Those of the host's family that QEMU's fullest CPU does not offer, and that libraries choose by.
constexpr std::array<std::string_view, 2> hidden_extensions{"AVX-512", "APX"};

/// One that QEMU lacks, or an empty string. Vector code shows its kind early.
std::string find_extension(Decoder& decoder, const CodeFunction& function) {
  constexpr std::size_t instructions_tried = 64;
  ByteView code = function.unit->object.bytes_at(function.range);
  for (std::size_t count = 0; count < instructions_tried && !code.empty(); ++count) {
    const std::optional<Instruction> instruction = decoder.decode(code, 0);
    if (std::string extension = decoder.extension_of(code);
        std::ranges::count(hidden_extensions, extension) != 0) {
      return extension;
    }
    if (!instruction) {
      break;
    }
    code = code.subspan(std::min<std::size_t>(instruction->size, code.size()));
  }
  return "";
}

FunctionReport report_of(CodeFunction function) {
  return {.name = std::move(function.name),
          .start = function.range.begin,
          .size = function.range.size(),
          .is_generated = function.unit->is_generated(),
          .published = origin_names(origin_bit(function.unit->origin))};
}

} // namespace

bool has_run(const FunctionReport& function) {
  return function.instructions != 0 || !function.unchecked_offsets.empty();
}

void add_idle_functions(const Account& account, Result& result) {
  const Chooser& chooser = account.chooser();
  std::set<Start> ran;
  std::multiset<Address> ran_under_debuggers_name;
  for (const FunctionRecord* function : account.functions()) {
    ran.insert({function->unit.get(), function->range.begin});
    if (function->unit->origin == Origin::jit_interface &&
        (function->origins & origin_bit(Origin::registered_frames)) != 0) {
      ran_under_debuggers_name.insert(function->range.begin);
    }
  }
  std::vector<FunctionReport> idle;
  std::map<Address, IdleHere> generated;
  const auto add = [&](CodeFunction function) {
    const CodeUnit& unit = *function.unit;
    const auto twin = ran_under_debuggers_name.find(function.range.begin);
    if (!chooser.chooses(function) || ran.contains({&unit, function.range.begin})) {
      return;
    }
    if (unit.origin == Origin::registered_frames && twin != ran_under_debuggers_name.end()) {
      ran_under_debuggers_name.erase(twin);
      return;
    }
    (unit.is_generated() ? generated[function.range.begin][unit.origin] : idle)
        .push_back(report_of(std::move(function)));
  };
  for (const std::shared_ptr<CodeUnit>& unit : account.units()) {
    // A table with no rows only marks an arena, which would count as one large function.
    if (chooser.may_choose_from(*unit) && !unit->has_only_personality()) {
      std::ranges::for_each(unit->functions(), add);
      unit->shed();
    }
  }
  ran.clear(); // Many records share one unit, and these are known to be idle.
  std::ranges::for_each(account.named_in_records(true), add);
  // Code that is published in several ways counts once, but each function that reuses an address
  // counts.
  for (auto& [start, by_origin] : generated) {
    std::vector<FunctionReport>* most = nullptr;
    for (auto& [origin, functions] : by_origin) {
      most = most == nullptr || functions.size() >= most->size() ? &functions : most;
    }
    std::ranges::move(*most, std::back_inserter(idle));
  }
  std::ranges::stable_sort(idle, {}, &FunctionReport::start);
  std::vector<std::string> names;
  std::ranges::transform(idle, std::back_inserter(names), &FunctionReport::name);
  note_idle_functions(std::move(names), result);
  std::ranges::move(idle, std::back_inserter(result.functions));
}

void note_idle_functions(std::vector<std::string> names, Result& result) {
  if (!names.empty()) {
    const std::string sentence = fmt::format("{}{}{}", counted(names.size(), "function"), never_ran,
                                             names.size() == 1 ? ": " + names.front() : "");
    result.leave_unchecked(sentence, std::move(names));
  }
}

bool is_about_idle_functions(const std::string& sentence) {
  return std::string_view(sentence).substr(0, sentence.find(':')).ends_with(never_ran);
}

void offer_native_engine(const Account& account, Result& result) {
  if (&account.target() != native_target() || !account.chooser().chooses_by_name()) {
    return;
  }
  std::set<std::string_view> idle;
  for (const FunctionReport& function : result.functions) {
    if (!has_run(function)) {
      idle.insert(function.name);
    }
  }
  const std::unique_ptr<Decoder> decoder = account.target().decoder();
  for (const std::shared_ptr<CodeUnit>& unit : account.units()) {
    if (idle.empty() || !account.chooser().may_choose_from(*unit)) {
      continue;
    }
    for (const CodeFunction& function : unit->functions()) {
      const std::string extension =
          idle.contains(function.name) ? find_extension(*decoder, function) : "";
      if (!extension.empty()) {
        result.unchecked.push_back(fmt::format(
            "code for {}, such as {}: QEMU's CPU lacks that, so a program does not pick it. "
            "--engine native runs on this machine's CPU",
            extension, function.name));
        return;
      }
    }
  }
}

} // namespace jitrig
