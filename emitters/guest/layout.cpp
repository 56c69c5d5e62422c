#include "emitters/guest/host.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::guest {

namespace {

/// Sizes only grow, and by little, so two or three rounds are usual.
constexpr int max_layout_rounds = 32;

void generate_unit(Workshop& shop, Unit& unit, Address origin) {
  shop.unsettled |= unit.origin != origin;
  unit.origin = origin;
  try {
    unit.output = unit.generate(origin);
  } catch (const ProgramError&) {
    throw;
  } catch (const std::invalid_argument& error) {
    throw ProgramError({.function = unit.name}, error.what());
  }
  if (unit.output.image.empty()) {
    throw ProgramError({.function = unit.name}, "the function has no code");
  }
  unit.reserved = std::max<std::uint64_t>(unit.reserved, unit.output.image.size());
  for (const BuiltFunction& function : unit.output.functions) {
    shop.define(function.name, function.entry());
  }
}

/// Returns where the next unit may go.
Address place_unit(Workshop& shop, Unit& unit, Address next) {
  if (unit.source != nullptr && unit.source->address) {
    generate_unit(shop, unit, shop.abi.without_mode(*unit.source->address));
    return next;
  }
  if (unit.source != nullptr && !unit.source->at.empty()) {
    Unit& home = *shop.find_unit(unit.source->at);
    generate_unit(shop, unit, home.origin != 0 ? home.origin : next);
    shop.unsettled |= unit.reserved > home.reserved;
    home.reserved = std::max(home.reserved, unit.reserved);
    return next;
  }
  // Unwinders look up the address before a signal's return, which must not be another function's.
  const std::uint64_t gap = unit.role == Role::signal_return ? 1 : 0;
  generate_unit(shop, unit, align_up(next + gap, unit.alignment));
  return unit.origin + unit.reserved;
}

void place_all_units(Workshop& shop) {
  shop.sources.clear();
  Address next = text_base;
  for (Unit& unit : shop.units) {
    if (unit.role != Role::jit) {
      next = place_unit(shop, unit, next);
    }
  }
  if (next > code_arena.begin) {
    throw ProgramError({}, fmt::format("the host's code is larger than the limit of {} bytes",
                                       code_arena.begin - text_base));
  }
  next = code_arena.begin;
  for (Bundle& bundle : shop.bundles) {
    for (Unit* unit : bundle.units) {
      next = place_unit(shop, *unit, next);
      if (next > code_arena.end) {
        throw ProgramError({}, fmt::format("the JIT code is larger than the limit of {} bytes",
                                           code_arena.size()));
      }
    }
  }
}

} // namespace

void lay_out_code(Workshop& shop) {
  for (int round = 0; round < max_layout_rounds; ++round) {
    shop.unsettled = false;
    place_all_units(shop);
    if (!shop.unsettled) {
      return;
    }
  }
  throw std::logic_error("the guest's layout does not settle");
}

Bytes fixed_memory_contents(const Workshop& shop, AddressRange range) {
  Bytes contents(range.size());
  const auto overlay = [&](Address address, const Bytes& bytes) {
    const Address end = std::min(range.end, address + bytes.size());
    for (Address at = std::max(range.begin, address); at < end; ++at) {
      contents[at - range.begin] = bytes[at - address];
    }
  };
  for (const MemoryBlock& block : shop.program.memory) {
    overlay(block.address, block.contents);
  }
  for (const Unit& unit : shop.units) {
    if (unit.source != nullptr && unit.source->address) {
      overlay(unit.origin, unit.output.image);
    }
  }
  return contents;
}

} // namespace jitrig::guest
