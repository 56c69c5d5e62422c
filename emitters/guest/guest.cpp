#include "emitters/guest/guest.hpp"

#include "emitters/guest/host.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::guest {

namespace {

std::string source_text(const std::map<std::uint32_t, std::string>& lines) {
  std::string text;
  std::uint32_t next = 1;
  for (const auto& [number, line] : lines) {
    text.append(number - next, '\n').append(line).append("\n");
    next = number + 1;
  }
  return text;
}

template <typename Named>
const Named* find_named(const std::vector<Named>& all, std::string_view name) {
  const auto found =
      std::ranges::find_if(all, [&](const Named& each) { return each.name == name; });
  return found == all.end() ? nullptr : &*found;
}

} // namespace

const BuiltFunction* Guest::find_function(std::string_view name) const {
  return find_named(functions, name);
}

const BuiltObject* Guest::find_object(std::string_view name) const {
  return find_named(objects, name);
}

Guest build_guest(const Program& program, const Target& target) {
  Workshop shop(program, target);
  add_program_functions(shop);
  add_bundles(shop);
  add_host_functions(shop);
  add_main(shop);
  lay_out_code(shop);
  finish_bundles(shop);

  const Abi& abi = target.abi;
  Guest guest{.target = &target,
              .elf = write_executable(shop),
              .descriptor = shop.mark(std::string(descriptor_name)),
              .register_code = abi.without_mode(shop.address_of(register_code_name)),
              .uses_signals = shop.uses_signals,
              .runtime = shop.runtime,
              .thrower = shop.thrower};
  for (Unit& unit : shop.units) {
    for (BuiltFunction& function : unit.output.functions) {
      function.role = unit.role;
      guest.functions.push_back(std::move(function));
    }
  }
  for (Bundle& bundle : shop.bundles) {
    guest.objects.push_back(std::move(bundle.built));
  }
  for (std::size_t i = 0; i < program.actions.size(); ++i) {
    guest.actions.push_back({abi.without_mode(shop.mark(action_mark(i, "begin"))),
                             abi.without_mode(shop.mark(action_mark(i, "done")))});
  }
  for (const auto& [file, lines] : shop.sources) {
    guest.sources[file] = source_text(lines);
  }
  return guest;
}

} // namespace jitrig::guest
