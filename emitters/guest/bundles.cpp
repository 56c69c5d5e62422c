// Groups functions into debug objects, and writes those.

#include "emitters/guest/host.hpp"
#include "emitters/guest/managed_writer.hpp"
#include "emitters/library/frame_writer.hpp"
#include "emitters/library/object_writer.hpp"
#include "emitters/library/perf_records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace jitrig::guest {

namespace {

constexpr std::size_t function_descriptor_words = 3;

const CompiledCode* compiled_code_of(const Unit& unit) {
  return unit.source == nullptr ? nullptr : std::get_if<CompiledCode>(&unit.source->code);
}

void check_placement(Workshop& shop, const Function& function) {
  const auto refuse = [&](const std::string& why) {
    throw ProgramError({.function = function.name}, why);
  };
  if (function.is_host && (function.address || !function.at.empty())) {
    refuse("a host function cannot choose its address");
  }
  if (function.address && !function.at.empty()) {
    refuse("'at' and 'address' exclude each other");
  }
  if (!function.at.empty()) {
    if (find_managed(shop, function.name) != nullptr ||
        find_managed(shop, function.at) != nullptr) {
      refuse("managed code cannot share its address");
    }
    const Unit* home = shop.find_unit(function.at);
    if (home == nullptr || home->role != Role::jit || home->source >= &function) {
      refuse(fmt::format("'at' needs an earlier JIT function, and '{}' is none", function.at));
    }
  }
}

void add_function_descriptors(Workshop& shop, Bundle& bundle) {
  const auto generate = [&shop, &bundle](Address) {
    Unit::Output output;
    for (const std::string& name : bundle.object.functions) {
      append_unsigned(output.image, shop.address_of(name), shop.abi.address_size,
                      shop.abi.byte_order);
      output.image.resize(output.image.size() +
                          (function_descriptor_words - 1) * shop.abi.address_size);
    }
    return output;
  };
  bundle.units.push_back(
      &shop.add_unit({.name = "descriptors of " + bundle.object.name, .generate = generate}));
  bundle.descriptors = bundle.units.back();
}

void add_code_entry(Workshop& shop, Bundle& bundle) {
  const Abi& abi = shop.abi;
  const std::uint64_t word = abi.address_size;
  const std::uint64_t size_offset = align_up(entry_words * word, abi.uint64_alignment);
  BuiltObject& built = bundle.built;
  built.entry = shop.data.add(Bytes(size_offset + 8));
  shop.data.fill_later(built.entry + entry_object * word, word, [&built] { return built.address; });
  shop.data.fill_later(built.entry + size_offset, 8, [&built] { return built.bytes.size(); });
}

void add_bundle(Workshop& shop, const Object& object, std::set<std::string>& taken) {
  const auto refuse = [&](const std::string& why) {
    throw ProgramError({.function = object.name, .object = object.name}, why);
  };
  Bundle& bundle = shop.add_bundle(object);
  if (object.functions.empty()) {
    refuse("the object has no function");
  }
  for (const std::string& name : object.functions) {
    Unit* unit = shop.find_unit(name);
    if (unit == nullptr || unit->role != Role::jit) {
      refuse(fmt::format("there is no JIT function '{}'", name));
    }
    if (!taken.insert(name).second) {
      refuse(fmt::format("'{}' is already in an object", name));
    }
    if (compiled_code_of(*unit) != nullptr && object.functions.size() > 1) {
      refuse(fmt::format("'{}' brings its own object, which it cannot share", name));
    }
    bundle.units.push_back(unit);
  }
  if (object.function_descriptors && shop.abi.has_function_descriptors) {
    add_function_descriptors(shop, bundle);
  }
  add_code_entry(shop, bundle);
}

Bytes link_compiled_code(Workshop& shop, Unit& unit) {
  const CompiledCode& compiled = *compiled_code_of(unit);
  CompiledCode::Linked linked = compiled.link(unit.origin, shop.symbols());
  if (linked.image.size() > compiled.size) {
    throw std::logic_error("linked code outgrew the room that was kept for it");
  }
  unit.output.image = std::move(linked.image);
  for (emit::Function& described : linked.functions) {
    BuiltFunction& function = unit.output.functions.emplace_back();
    static_cast<emit::Function&>(function) = std::move(described);
    const std::uint64_t offset = function.address - unit.origin;
    const ByteView image(unit.output.image);
    if (offset > image.size() || function.size > image.size() - offset) {
      throw ProgramError({.function = unit.name},
                         fmt::format("the symbol '{}' reaches outside the code", function.name));
    }
    const ByteView code = image.subspan(offset, function.size);
    function.code.assign(code.begin(), code.end());
  }
  return std::move(linked.object);
}

void add_stack_descriptors(const Abi& abi, const Bundle& bundle, emit::ElfImage& image) {
  std::vector<StackDescriptor> descriptors;
  std::set<bool> kinds;
  for (const Unit* unit : bundle.units) {
    for (const BuiltFunction& function : unit->output.functions) {
      kinds.insert(function.is_managed);
      std::ranges::copy(function.stack_descriptors, std::back_inserter(descriptors));
    }
  }
  if (kinds.size() > 1) {
    throw std::invalid_argument("managed functions cannot share an object with others");
  }
  if (kinds.contains(true)) {
    image.add({.name = std::string(descriptor_section),
               .alignment = 4,
               .contents =
                   write_descriptor_table(managed_stack_layout(abi), descriptors, abi.byte_order)});
  }
}

Bytes write_debug_object(const Workshop& shop, const Bundle& bundle) {
  std::vector<emit::Function> functions;
  bool is_one_run = true;
  for (const Unit* unit : bundle.units) {
    for (emit::Function& function : described_functions(*unit)) {
      if (bundle.descriptors != nullptr) {
        function.descriptor = {.address = bundle.descriptors->origin +
                                          functions.size() * function_descriptor_words *
                                              shop.abi.address_size};
      }
      functions.push_back(std::move(function));
    }
    is_one_run &= unit->source == nullptr || (unit->source->at.empty() && !unit->source->address);
  }
  emit::Options options = bundle.object.options;
  if (is_one_run) {
    options.max_padding = code_arena.size();
  }
  std::optional<Abi> reversed;
  if (bundle.object.wrong_byte_order) {
    reversed = shop.abi;
    reversed->byte_order =
        shop.abi.byte_order == ByteOrder::big ? ByteOrder::little : ByteOrder::big;
  }
  const Abi& abi = reversed ? *reversed : shop.abi;
  emit::ElfImage image;
  if (const emit::Error error = emit::describe_functions(abi, functions, options, image)) {
    throw std::invalid_argument(error.message);
  }
  add_stack_descriptors(abi, bundle, image);
  Bytes bytes;
  emit::write_elf(abi, image, bytes);
  return bytes;
}

void write_bundle_object(Workshop& shop, Bundle& bundle) {
  const std::string& name = bundle.object.name;
  Unit& first = *bundle.units.front();
  try {
    bundle.built.bytes = compiled_code_of(first) != nullptr ? link_compiled_code(shop, first)
                                                            : write_debug_object(shop, bundle);
    if (bundle.object.edit) {
      bundle.object.edit(bundle.built.bytes);
    }
  } catch (const ProgramError&) {
    throw;
  } catch (const std::invalid_argument& error) {
    throw ProgramError({.function = name, .object = name}, error.what());
  }
  bundle.built.address = shop.data.add(bundle.built.bytes);
}

Bytes write_publication(const Workshop& shop, const Bundle& bundle, Channel channel) {
  const Abi& abi = shop.abi;
  if (channel == Channel::register_frame && !bundle.given_frame_table.empty()) {
    return bundle.given_frame_table;
  }
  std::vector<emit::Function> functions;
  Bytes bytes = channel == Channel::jitdump ? emit::jitdump_header(abi, {}) : Bytes{};
  const auto require = [&](const emit::Error& error) {
    if (error) {
      throw ProgramError({.function = bundle.object.name, .object = bundle.object.name},
                         error.message);
    }
  };
  for (const Unit* unit : bundle.units) {
    if (compiled_code_of(*unit) != nullptr) {
      require({emit::ErrorCode::unsupported, "compiled code is published only through \"gdb\""});
    }
    for (const emit::Function& function : described_functions(*unit)) {
      functions.push_back(function);
      if (channel == Channel::jitdump) {
        const ByteView code = ByteView(unit->output.image)
                                  .subspan(unit->output.functions.at(0).address - unit->origin);
        require(emit::append_jitdump_records(
            abi, function, code.first(std::min<std::size_t>(code.size(), function.size)), "", {},
            functions.size(), bytes));
      } else if (channel == Channel::perf_map) {
        std::ranges::copy(emit::perf_map_line(abi, function), std::back_inserter(bytes));
      }
    }
  }
  if (channel == Channel::register_frame) {
    const Address personality = shop.thrower ? shop.address_of(personality_name) : 0;
    require(emit::write_frame_table(abi, functions, {.personality = personality}, bytes));
  }
  return bytes;
}

/// The code as the guest copies it: in whole words.
Bytes padded_image(const Workshop& shop, const Unit& unit) {
  const Bytes& image = unit.output.image;
  const std::uint64_t word = shop.abi.address_size;
  const AddressRange range{unit.origin - unit.origin % word,
                           align_up(unit.origin + image.size(), word)};
  Bytes padded =
      code_arena.contains(unit.origin) ? Bytes(range.size()) : fixed_memory_contents(shop, range);
  std::ranges::copy(image, padded.begin() + static_cast<std::ptrdiff_t>(unit.origin % word));
  return padded;
}

} // namespace

void add_bundles(Workshop& shop) {
  for (const Function& function : shop.program.functions) {
    check_placement(shop, function);
  }
  std::set<std::string> taken;
  for (const Object& object : shop.program.objects) {
    add_bundle(shop, object, taken);
  }
  for (const Function& function : shop.program.functions) {
    if (!function.is_host && !taken.contains(function.name)) {
      add_bundle(shop, {.name = function.name, .functions = {function.name}}, taken);
    }
  }
}

void finish_bundles(Workshop& shop) {
  for (Bundle& bundle : shop.bundles) {
    write_bundle_object(shop, bundle);
    for (const auto& [channel, words] : bundle.publications) {
      const Bytes bytes = write_publication(shop, bundle, channel);
      const std::size_t word = shop.abi.address_size;
      shop.data.fill_later(words, word, [address = shop.data.add(bytes)] { return address; });
      shop.data.fill_later(words + word, word, [size = bytes.size()] { return size; });
    }
  }
  std::size_t largest = 0;
  for (const Bundle& bundle : shop.bundles) {
    for (Unit* unit : bundle.units) {
      const Bytes image = padded_image(shop, *unit);
      unit->image_address = shop.data.add(image);
      largest = std::max(largest, image.size());
      for (BuiltFunction& function : unit->output.functions) {
        function.object = bundle.object.name;
      }
    }
  }
  shop.set_mark(std::string(zeros_mark), shop.data.add(Bytes(largest)));
}

} // namespace jitrig::guest
