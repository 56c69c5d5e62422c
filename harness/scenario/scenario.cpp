#include "harness/scenario/scenario.hpp"

#include "harness/scenario/plan_reader.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/unwinders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace jitrig {

namespace scenario {

namespace {

constexpr std::uint64_t max_file_size = std::uint64_t{64} << 20U;
constexpr std::int64_t max_memory_block = std::int64_t{1} << 30U;
constexpr std::size_t max_variants = 64;

Table top_level(const Selection& selection) {
  return Value(selection, selection.document.root())
      .table({"description", "report", "targets", "except", "engines", "debuggers", "needs",
              "unwinder", "lockstep", "expected_failure", "variants", "interpreter",
              "signal_handler", "source", "function", "object", "memory", "step", "finding"});
}

Names read_choices(const std::optional<Value>& list, const Names& words) {
  Names chosen;
  for (const Value& each : list ? list->elements() : std::vector<Value>()) {
    chosen.push_back(words.at(each.choice(words)));
  }
  return chosen;
}

void read_conditions(Draft& draft, const Table& top) {
  Plan& plan = draft.plan;
  plan.engines = read_choices(top["engines"], {"qemu", "unicorn"});
  plan.debuggers = read_choices(top["debuggers"], {"gdb", "lldb", "none"});
  plan.lockstep = top.flag("lockstep");
  if (const auto needs = top["needs"]) {
    for (const Value& each : needs->elements()) {
      draft.need(
          each.choice<Capability>({"signals", "signed-return-addresses", "scalable-vectors"}));
    }
  }
  if (const auto unwinder = top["unwinder"]) {
    plan.unwinder = unwinder_names().at(unwinder->choice(unwinder_names()));
  }
  if (const auto why = top["expected_failure"]) {
    plan.expected_failure = why->name();
  }
}

void read_host(Draft& draft, const Table& top) {
  guest::Program& program = draft.plan.program;
  if (const auto frame = top["interpreter"]) {
    program.interpreter = read_frame(*frame);
  }
  if (const auto handler = top["signal_handler"]) {
    program.signal_handler = draft.refer_to_function(*handler);
    draft.need(Capability::signals);
  }
  if (const auto memory = top["memory"]) {
    for (const Table& table : memory->tables({"address", "size", "hex"})) {
      const std::optional<Value> hex = table["hex"];
      guest::MemoryBlock block{.address = table.require("address").word(),
                               .contents = hex ? hex->bytes() : Bytes()};
      block.size = block.contents.size();
      if (table["size"] || block.size == 0) {
        block.size = table.require("size").number<std::uint64_t>(
            std::max<std::uint64_t>(block.size, 1), max_memory_block);
      }
      program.memory.push_back(std::move(block));
    }
  }
}

Plan read_plan(const Table& top) {
  Draft draft{.plan = {.target = top.self().selection().target},
              .functions = {"_start", "main", "interpreter", "helper", "quit", "signal_handler"}};
  read_conditions(draft, top);
  read_host(draft, top);
  if (const auto sources = top["source"]) {
    for (const Value& source : sources->members()) {
      draft.plan.sources[source.key()] = source.text();
    }
  }
  if (const auto functions = top["function"]) {
    read_functions(draft, *functions);
  }
  read_objects(draft, top["object"]);
  if (const auto steps = top["step"]) {
    read_steps(draft, *steps);
  }
  if (const auto findings = top["finding"]) {
    read_findings(draft, *findings);
  }
  draft.check_references();
  expand_inlined_calls(draft);
  if (draft.has_managed_code && draft.plan.unwinder.empty()) {
    draft.plan.unwinder = unwinder_name(UnwinderKind::descriptors);
  }
  if (draft.plan.steps.empty()) {
    top.self().selection().document.fail(
        {}, fmt::format("the scenario has no [[step]] for {}", top.self().abi().name));
  }
  return std::move(draft.plan);
}

Names read_variants(const Document& document) {
  const Selection nothing{document};
  Names variants;
  for (const Value& member : Value(nothing, document.root()).members()) {
    for (const Value& each :
         member.key() == "variants" ? member.elements() : std::vector<Value>()) {
      const std::string name = to_lower(each.name());
      const auto is_plain = [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '_';
      };
      if (!std::ranges::all_of(name, is_plain) || name.front() < 'a') {
        each.fail("a variant's name must be a letter, then letters, digits, '-' and '_'");
      }
      if (std::ranges::count(variants, name) != 0 || variants.size() == max_variants) {
        each.fail(fmt::format("variants must differ, and be at most {}", max_variants));
      }
      variants.push_back(name);
    }
  }
  return variants;
}

Scenario read_scenario(const Document& document, const std::filesystem::path& path,
                       const Names& variants, const std::string& variant) {
  Scenario scenario{.path = path,
                    .name = path.stem().string() + (variant.empty() ? "" : ":" + variant),
                    .variant = variant,
                    .variants = variants};
  const Selection general{document, nullptr, variant, variants};
  const Table top = top_level(general);
  if (const auto description = top["description"]) {
    scenario.description = description->text();
  }
  if (const auto report = top["report"]) {
    scenario.report = report->text();
  }
  for (const Target* target : all_targets()) {
    if (top.admits(*target)) {
      const Selection selection{document, target, variant, variants};
      scenario.plans.push_back(read_plan(top_level(selection)));
    }
  }
  if (scenario.plans.empty()) {
    top.require(top["except"] ? "except" : "targets").fail("this leaves no target to run on");
  }
  return scenario;
}

} // namespace

std::string Draft::refer_to_function(const Value& name) {
  references.push_back(name);
  return name.name();
}

void Draft::check_references() const {
  for (const Value& reference : references) {
    const std::string name = reference.name();
    // Assembly and C may define further functions, which only building them tells for certain.
    const auto mentions = [&](const SourceFunction& source) {
      return source.text.find(name) != std::string::npos;
    };
    if (!functions.contains(name) && std::ranges::none_of(plan.source_functions, mentions)) {
      reference.fail_unknown("function", name, {functions.begin(), functions.end()});
    }
  }
}

void Draft::need(Capability capability) {
  if (std::ranges::count(plan.needs, capability) == 0) {
    plan.needs.push_back(capability);
  }
}

} // namespace scenario

bool ExpectedFinding::matches(const Finding& finding) const {
  const auto same_register = [this](const std::string& one, const std::string& other) {
    const auto number = [this](const std::string& name) {
      return name == "sp"   ? std::optional(abi->stack_pointer)
             : name == "ra" ? std::optional(abi->return_column)
                            : abi->find_register(name);
    };
    return one == other || (abi != nullptr && number(one) && number(one) == number(other));
  };
  return finding.code == code && finding.function == function &&
         (!severity || finding.severity == *severity) &&
         (!offsets || finding.offsets == *offsets) &&
         (!registers ||
          std::ranges::is_permutation(finding.registers, *registers, same_register)) &&
         (!message || finding.message.find(*message) != std::string::npos);
}

const Plan* Scenario::plan_for(const Target& target) const {
  const auto found = std::ranges::find(plans, &target, &Plan::target);
  return found == plans.end() ? nullptr : &*found;
}

std::vector<Scenario> parse_scenarios(std::string_view text, const std::filesystem::path& path) {
  const scenario::Document document(text, path.string());
  const scenario::Names variants = scenario::read_variants(document);
  std::vector<Scenario> scenarios;
  for (const std::string& variant : variants.empty() ? scenario::Names{""} : variants) {
    scenarios.push_back(scenario::read_scenario(document, path, variants, variant));
  }
  return scenarios;
}

std::vector<Scenario> load_scenarios(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  const std::size_t colon = name.rfind(':');
  std::error_code ignored;
  const bool names_variant = colon != std::string::npos && !std::filesystem::exists(path, ignored);
  const std::filesystem::path file =
      names_variant ? path.parent_path() / name.substr(0, colon) : path;
  const Bytes bytes = read_file(file, scenario::max_file_size);
  std::vector<Scenario> scenarios = parse_scenarios(std::string(bytes.begin(), bytes.end()), file);
  if (!names_variant) {
    return scenarios;
  }
  const std::string variant = to_lower(name.substr(colon + 1));
  const auto found = std::ranges::find(scenarios, variant, &Scenario::variant);
  if (found == scenarios.end()) {
    const std::vector<std::string>& variants = scenarios.front().variants;
    throw Error(printable(fmt::format("{} has no variant '{}'; it has {}", file.string(), variant,
                                      variants.empty() ? "none" : join_as_prose(variants))));
  }
  return {std::move(*found)};
}

Scenario load_scenario(const std::filesystem::path& path) {
  return std::move(load_scenarios(path).front());
}

} // namespace jitrig
