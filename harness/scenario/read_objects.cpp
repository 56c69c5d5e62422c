#include "harness/scenario/faults.hpp"
#include "harness/scenario/plan_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::scenario {

namespace {

guest::Object read_shape(const Table& table) {
  guest::Object object{.name = table.self().key(),
                       .function_descriptors = table.flag("function_descriptors"),
                       .wrong_byte_order = table.flag("wrong_byte_order")};
  emit::Options& options = object.options;
  options.text_relative = table.flag("textrel");
  if (const auto type = table["type"]) {
    options.type = type->choice<emit::ObjectType>({"rel", "exec", "dyn"});
  }
  if (const auto frames = table["frames"]) {
    options.frame_section = frames->choice<emit::FrameSection>({"eh_frame", "debug_frame"});
  }
  if (const auto dwarf = table["dwarf"]) {
    options.dwarf_version = dwarf->number<std::uint8_t>(2, 5);
  }
  if (const auto faults = table["faults"]) {
    object.edit = in_turn(read_object_faults(*faults));
  }
  return object;
}

/// The functions that a name stands for.
Names members_of(const Draft& draft, const Value& place, const std::string& name) {
  if (const auto group = draft.groups.find(name); group != draft.groups.end()) {
    return group->second;
  }
  if (!draft.functions.contains(name)) {
    Names known;
    for (const auto& [group, members] : draft.groups) {
      known.push_back(group);
    }
    place.fail_unknown("function", name, known);
  }
  return {name};
}

void add_object(Draft& draft, const Table& table, guest::Object object) {
  for (const SourceFunction& source : draft.plan.source_functions) {
    if (std::ranges::count(object.functions, draft.plan.program.functions[source.function].name) !=
        0) {
      table.forbid(
          {"type", "frames", "textrel", "dwarf", "function_descriptors", "wrong_byte_order"},
          "cannot change an object that clang and lld write");
    }
  }
  for (const std::string& function : object.functions) {
    draft.objects.emplace(function, Names{object.name});
  }
  draft.objects[object.name] = {object.name};
  draft.plan.places["object." + object.name] = table.self().place();
  draft.plan.program.objects.push_back(std::move(object));
}

void read_object(Draft& draft, const Table& table) {
  guest::Object object = read_shape(table);
  if (const auto functions = table["functions"]) {
    for (const Value& name : functions->elements()) {
      const Names members = members_of(draft, name, name.name());
      object.functions.insert(object.functions.end(), members.begin(), members.end());
    }
    add_object(draft, table, std::move(object));
    return;
  }
  for (const std::string& function : members_of(draft, table.self(), table.self().key())) {
    object.name = function;
    object.functions = {function};
    add_object(draft, table, object);
  }
}

} // namespace

void read_objects(Draft& draft, const std::optional<Value>& objects) {
  for (const Value& member : objects ? objects->members() : std::vector<Value>()) {
    if (const auto table =
            member.selected_table({"functions", "type", "frames", "textrel", "dwarf",
                                   "function_descriptors", "wrong_byte_order", "faults"})) {
      read_object(draft, *table);
    }
  }
  for (const guest::Function& function : draft.plan.program.functions) {
    if (!function.is_host) {
      draft.objects.emplace(function.name, Names{function.name});
    }
  }
  for (const auto& [group, members] : draft.groups) {
    Names all;
    for (const std::string& member : members) {
      const auto found = draft.objects.find(member);
      if (found != draft.objects.end() && (all.empty() || all.back() != found->second.front())) {
        all.push_back(found->second.front());
      }
    }
    if (!all.empty()) {
      draft.objects.emplace(group, std::move(all));
    }
  }
}

} // namespace jitrig::scenario
