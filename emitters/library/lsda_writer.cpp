#include "emitters/library/lsda_writer.hpp"

namespace jitrig::emit {
namespace {

constexpr std::uint8_t omitted = 0xff;
constexpr std::uint8_t as_uleb = 0x01;
/// The distance to a word that holds the address. ARM's runtime takes no other.
constexpr std::uint8_t through_word = 0x9b;

/// Numbers of a fixed size let each part know where the next one starts.
constexpr std::size_t fixed_leb_size = 4;
/// The selector, and the distance to the next action.
constexpr std::size_t action_size = fixed_leb_size + 1;
constexpr std::size_t type_entry_size = 4;

void write_fixed_leb(ByteWriter& out, std::uint64_t value) {
  for (std::size_t index = 1; index <= fixed_leb_size; ++index, value >>= 7U) {
    out.u8((value & 0x7fU) | (index < fixed_leb_size ? 0x80U : 0));
  }
}

bool is_followed_by_alternative(const Function& function, std::size_t index) {
  const std::vector<ExceptionHandler>& all = function.handlers;
  return index + 1 < all.size() && all[index + 1].calls == all[index].calls;
}

/// A call that no entry covers would end the program, so the gaps get entries with no pad.
Bytes call_site_table(const Abi& abi, const Function& function) {
  Bytes table;
  {
    ByteWriter out(abi, table, 16 * function.handlers.size());
    std::uint64_t position = 0;
    const auto add_up_to = [&](std::uint64_t end, std::uint64_t pad, std::uint64_t action) {
      if (end > position) {
        for (const std::uint64_t field : {position, end - position, pad, action}) {
          out.uleb(field);
        }
        position = end;
      }
    };
    for (std::size_t index = 0; index < function.handlers.size(); ++index) {
      const ExceptionHandler& handler = function.handlers[index];
      add_up_to(handler.calls.begin, 0, 0);
      add_up_to(handler.calls.end, handler.landing_pad, 1 + index * action_size);
    }
    add_up_to(function.size, 0, 0);
  }
  return table;
}

} // namespace

void write_lsda(const Abi& abi, const Function& function, ByteWriter& out) {
  const std::vector<ExceptionHandler>& handlers = function.handlers;
  const Bytes call_sites = call_site_table(abi, function);
  out.u8(omitted); // Pads count from the function's start.
  out.u8(through_word);
  const std::size_t after_header = out.size() + fixed_leb_size;
  const std::size_t actions_end =
      after_header + 1 + fixed_leb_size + call_sites.size() + handlers.size() * action_size;
  const std::size_t types_end = static_cast<std::size_t>(align_up(actions_end, type_entry_size)) +
                                handlers.size() * type_entry_size;
  write_fixed_leb(out, types_end - after_header);
  out.u8(as_uleb);
  write_fixed_leb(out, call_sites.size());
  out.bytes(call_sites);
  for (std::size_t index = 0; index < handlers.size(); ++index) {
    write_fixed_leb(out, handlers[index].kind == ExceptionHandler::Kind::clean_up ? 0 : index + 1);
    out.u8(is_followed_by_alternative(function, index) ? 1 : 0);
  }
  out.align(type_entry_size);
  // Selectors count backwards from the end of the types. The words that those lead to follow.
  const auto words = static_cast<std::size_t>(align_up(types_end, abi.address_size));
  for (std::size_t index = handlers.size(); index-- > 0;) {
    out.u32(handlers[index].type_info == 0 ? 0 : words + index * abi.address_size - out.size());
  }
  out.align(abi.address_size);
  for (const ExceptionHandler& handler : handlers) {
    out.address(handler.type_info);
  }
}

} // namespace jitrig::emit
