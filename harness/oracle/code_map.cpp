#include "harness/oracle/code_map.hpp"

#include "harness/unwind/trace.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {

std::vector<AddressRange> CodeMap::claimed_ranges(const ObjectFile& object, bool registered) {
  std::vector<AddressRange> ranges;
  if (registered) {
    ranges = object.fde_ranges();
    for (const FunctionSymbol& function : object.functions()) {
      ranges.push_back(function.range);
    }
  }
  if (ranges.empty()) {
    ranges = object.code_ranges();
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  std::vector<AddressRange> merged;
  for (const AddressRange range : ranges) {
    if (!merged.empty() && range.begin <= merged.back().end) {
      merged.back().end = std::max(merged.back().end, range.end);
    } else if (range.begin < range.end) {
      merged.push_back(range);
    }
  }
  return merged;
}

std::shared_ptr<Module> CodeMap::add(ObjectFile object, std::string name, bool registered) {
  auto module = std::make_shared<Module>(Module{std::move(object), std::move(name), registered});
  Claims& claims = registered ? registered_ : loaded_;
  for (const AddressRange range : claimed_ranges(module->object, registered)) {
    // Cut older claims back to what lies outside the new one.
    for (const Address edge : {range.begin, range.end}) {
      if (auto before = claims.lower_bound(edge);
          before != claims.begin() && (--before)->second.end > edge) {
        claims.emplace(edge, before->second);
        before->second.end = edge;
      }
    }
    claims.erase(claims.lower_bound(range.begin), claims.lower_bound(range.end));
    claims.emplace(range.begin, Claim{range.end, module});
    if (on_change) {
      on_change(range);
    }
  }
  return module;
}

void CodeMap::remove(const std::shared_ptr<Module>& module) {
  Claims& claims = module->registered ? registered_ : loaded_;
  for (const AddressRange range : claimed_ranges(module->object, module->registered)) {
    for (auto claim = claims.lower_bound(range.begin);
         claim != claims.end() && claim->first < range.end;) {
      claim = claim->second.module == module ? claims.erase(claim) : std::next(claim);
    }
    if (on_change) {
      on_change(range);
    }
  }
  fde_ranges_.erase(module.get());
}

const CodeMap::Claim* CodeMap::find_claim(const Claims& claims, Address address) {
  const auto after = claims.upper_bound(address);
  return after != claims.begin() && address < std::prev(after)->second.end
             ? &std::prev(after)->second
             : nullptr;
}

std::shared_ptr<Module> CodeMap::module_at(Address address) const {
  const Claim* claim = find_claim(registered_, address);
  claim = claim != nullptr ? claim : find_claim(loaded_, address);
  return claim != nullptr ? claim->module : nullptr;
}

std::shared_ptr<Module> CodeMap::registered_overlap(AddressRange range) const {
  const auto after = registered_.lower_bound(range.end);
  return after != registered_.begin() && std::prev(after)->second.end > range.begin
             ? std::prev(after)->second.module
             : nullptr;
}

const std::vector<AddressRange>& CodeMap::fde_ranges(const Module& module) const {
  const auto [entry, is_new] = fde_ranges_.try_emplace(&module);
  if (is_new) {
    entry->second = module.object.fde_ranges();
  }
  return entry->second;
}

bool CodeMap::starts_fde(const Module& module, Address address) const {
  return std::ranges::binary_search(fde_ranges(module), address, {}, &AddressRange::begin);
}

std::vector<CodeFunction> CodeMap::functions_of(const std::shared_ptr<Module>& module) const {
  std::vector<Address> starts;
  for (const FunctionSymbol& symbol : module->object.functions()) {
    starts.push_back(symbol.range.begin);
  }
  for (const AddressRange fde : fde_ranges(*module)) {
    starts.push_back(fde.begin);
  }
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  std::vector<CodeFunction> functions;
  for (const Address start : starts) {
    if (auto function = function_in(module, start); function && function->range.begin == start) {
      functions.push_back(std::move(*function));
    }
  }
  return functions;
}

std::optional<CodeFunction> CodeMap::function_at(Address address) const {
  std::shared_ptr<Module> module = module_at(address);
  return module ? function_in(std::move(module), address) : std::nullopt;
}

std::optional<CodeFunction> CodeMap::function_in(std::shared_ptr<Module> module,
                                                 Address address) const {
  CodeFunction function{.module = std::move(module)};
  const ObjectFile& object = function.module->object;
  if (const FunctionSymbol* symbol = object.function_at(address)) {
    function.name = symbol->name;
    function.range = symbol->range;
    function.local_entry = symbol->local_entry;
    const auto start_of = [](const FunctionSymbol& other) { return other.range.begin; };
    for (const FunctionSymbol& other :
         std::ranges::equal_range(object.functions(), symbol->range.begin, {}, start_of)) {
      if (&other != symbol) {
        function.aliases.emplace_back(other.name);
      }
    }
  } else {
    const std::vector<AddressRange>& fdes = fde_ranges(*function.module);
    const auto after = std::ranges::upper_bound(fdes, address, {}, &AddressRange::begin);
    if (after == fdes.begin() || !std::prev(after)->contains(address)) {
      return std::nullopt;
    }
    function.range = *std::prev(after);
    // The same from run to run, so that a baseline can name it.
    function.name = function.module->registered
                        ? "<unnamed>"
                        : fmt::format("{}+{:#x}", function.module->name,
                                      function.range.begin - object.load_bias());
  }
  if (tracing(Trace::lookups)) {
    trace(Trace::lookups, fmt::format("{:#x} is {}+{} in {}", address, function.name,
                                      address - function.range.begin, function.module->name));
  }
  return function;
}

Unwinder& CodeMap::unwinder(Module& module) const {
  if (!module.unwinder) {
    module.unwinder = make_unwinder(options_, module.object);
  }
  return *module.unwinder;
}

} // namespace jitrig
