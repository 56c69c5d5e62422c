#include "harness/repro/cutter.hpp"

#include "harness/repro/replay_text.hpp"
#include "harness/runner/cell.hpp"
#include "harness/scenario/scenario.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace jitrig::repro {
namespace {

constexpr std::size_t max_cut_faults = 32;
constexpr std::size_t max_cut_name = 80;
constexpr std::uint64_t max_replay_instructions = 1'000'000;

bool is_same_fault(const Finding& one, const Finding& other) {
  return one.code == other.code &&
         (one.registers == other.registers || one.message == other.message);
}

/// Safe in a file's name, in TOML and in a debugger.
std::string plain_name(std::string name) {
  name.resize(std::min(name.size(), max_cut_name));
  std::ranges::replace_if(
      name, [](unsigned char each) { return each >= 0x80 || std::isalnum(each) == 0; }, '_');
  return name;
}

bool shows(const Account& account, const Spot& spot, const Finding& finding) {
  const View wanted =
      finding.severity == Severity::call_site ? View::from_callee : View::interrupted;
  return spot.view == wanted && account.function(spot.instance).name == finding.function &&
         std::ranges::binary_search(finding.offsets, spot.offset);
}

class Cutter final : public CheckExtension {
public:
  explicit Cutter(std::filesystem::path folder) : folder_(std::move(folder)) {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error || !std::filesystem::is_empty(folder_, error)) {
      throw Error(fmt::format("--repro needs a new or empty folder, which {} is not",
                              printable(folder_.string())));
    }
  }

  void configure(CheckSettings& settings, const CheckOptions& options) override {
    settings.keeps_snapshots = true;
    qemu_directory_ = options.qemu_directory;
  }

  void finish(const Account& account, Result& result) override {
    abi_ = &account.target().abi;
    const auto& snapshots = account.snapshots();
    // A JIT makes the same mistake in every function.
    std::set<std::pair<std::string, std::string>> faults;
    std::map<std::size_t, std::vector<Finding>> by_snapshot;
    for (const Finding& finding : result.findings) {
      const bool is_wrong_row = finding.severity <= Severity::async && !finding.is_static;
      if (!is_wrong_row || !faults.emplace(finding.code, finding.message).second) {
        continue;
      }
      const auto found = std::ranges::find_if(
          snapshots, [&](const auto& snapshot) { return shows(account, snapshot->spot, finding); });
      if (faults.size() > max_cut_faults) {
        decline(result, finding, fmt::format("only {} faults are cut out", max_cut_faults));
      } else if (found == snapshots.end()) {
        decline(result, finding, "it has no row, or a frame that is too large or on another stack");
      } else {
        by_snapshot[static_cast<std::size_t>(found - snapshots.begin())].push_back(finding);
      }
    }
    for (const auto& [index, findings] : by_snapshot) {
      try {
        cut({*snapshots[index], &account.function(snapshots[index]->spot.instance)}, findings,
            result);
      } catch (const Error& error) {
        for (const Finding& finding : findings) {
          decline(result, finding, error.what());
        }
      }
    }
  }

private:
  static void decline(Result& result, const Finding& finding, std::string_view reason) {
    result.unchecked.push_back(
        fmt::format("no scenario replays {} in {}: {}", finding.code, finding.function, reason));
  }

  Result replay(const std::string& text, const Target& target) const {
    const Scenario scenario = parse_scenarios(text, "replay.toml").front();
    return run_cell(
        {&scenario, &target, "qemu", DebuggerKind::none},
        {.instruction_limit = max_replay_instructions, .qemu_directory = qemu_directory_});
  }

  void cut(const Snapshot& snapshot, const std::vector<Finding>& findings, Result& result) {
    const FunctionRecord& function = *snapshot.function;
    const Target& target = target_of(
        *find_abi(abi_->elf_machine, abi_->address_size, abi_->byte_order, function.mode));
    std::string name = plain_name(function.name);
    if (name.empty() || guest::build_guest({}, target).find_function(name) != nullptr) {
      name += "_cut"; // The guest has a main of its own.
    }
    const std::string text = write_replay_scenario(target, snapshot, name, findings);
    const Result replayed = replay(text, target);
    bool any_recurs = false;
    for (const Finding& finding : findings) {
      const bool recurs = std::ranges::any_of(replayed.findings, [&](const Finding& again) {
        return again.function == name && is_same_fault(again, finding);
      });
      any_recurs |= recurs;
      if (!recurs) {
        decline(result, finding,
                "its replay " + (replayed.reason.empty() ? "is clean" : "says " + replayed.reason));
      }
    }
    if (!any_recurs) {
      return;
    }
    const std::string stem = fmt::format("{}-{}", ++written_, name);
    write_file(folder_ / (stem + ".toml"), text);
    if (function.unit->is_generated()) {
      write_file(folder_ / (stem + ".elf"), function.unit->object.bytes());
    }
    result.artifacts = folder_;
  }

  std::filesystem::path folder_;
  std::filesystem::path qemu_directory_;
  const Abi* abi_ = nullptr;
  std::size_t written_ = 0;
};

} // namespace

std::unique_ptr<CheckExtension> make_cutter(const std::filesystem::path& folder) {
  return std::make_unique<Cutter>(folder);
}

} // namespace jitrig::repro
