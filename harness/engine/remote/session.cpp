#include "harness/engine/remote/session.hpp"

#include "harness/engine/remote/packet.hpp"
#include "harness/engine/signals.hpp"
#include "harness/engine/watch.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

constexpr const char* reply_malformed = "E16";
constexpr const char* reply_no_access = "E0e";
constexpr const char* reply_no_guest = "E03";

/// The parts before and after the first `separator`.
std::pair<std::string_view, std::string_view> cut_at(std::string_view text, char separator) {
  const std::size_t at = std::min(text.find(separator), text.size());
  return {text.substr(0, at), text.substr(std::min(at + 1, text.size()))};
}

/// "START,LENGTH" in hex.
std::optional<std::pair<std::uint64_t, std::uint64_t>> parse_extent(std::string_view text) {
  const auto [first, second] = cut_at(text, ',');
  const auto start = parse_unsigned(first, 16);
  const auto length = parse_unsigned(second, 16);
  return start && length ? std::optional(std::pair(*start, *length)) : std::nullopt;
}

ByteView bytes_of_text(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

} // namespace

RemoteSession::~RemoteSession() {
  for (const Address address : breakpoints_) {
    if (control_ != nullptr) {
      control_->remove_breakpoint(address);
    }
  }
}

std::string RemoteSession::answer(std::string_view packet) {
  if (packet.empty()) {
    return "";
  }
  switch (packet.front()) {
  case '?':
    return describe_arrival();
  case 'D':
    end_ = RemoteServer::SessionEnd::detached;
    return "OK";
  case 'k':
    end_ = RemoteServer::SessionEnd::killed;
    return "X09";
  case 'c':
  case 'C':
  case 's':
  case 'S':
    return resume_with(packet);
  case 'q':
  case 'Q':
  case 'v':
    return answer_named(packet);
  case 'z':
  case 'Z':
    return change_breakpoint(packet.substr(1), packet.front() == 'Z');
  default:
    return process_.last_stop().is_final() ? reply_no_guest
                                           : answer_about_guest(packet.front(), packet.substr(1));
  }
}

std::string RemoteSession::answer_about_guest(char command, std::string_view arguments) {
  switch (command) {
  case 'g':
    return process_.remote_registers();
  case 'p':
    return read_register(arguments);
  case 'P':
    return write_register(arguments);
  case 'm':
    return read_memory(arguments);
  case 'M':
    return write_memory(arguments, true);
  case 'X':
    return write_memory(arguments, false);
  case 'H':
    return select_thread(arguments);
  case 'T':
    return std::ranges::count(process_.threads(), parse_unsigned(arguments, 16)) != 0
               ? "OK"
               : reply_no_guest;
  default:
    return "";
  }
}

std::string RemoteSession::answer_named(std::string_view packet) {
  const std::size_t name_size = std::min(packet.find_first_of(":;"), packet.size());
  const std::string_view name = packet.substr(0, name_size);
  const std::string_view arguments = packet.substr(std::min(name_size + 1, packet.size()));
  if (name == "qSupported") {
    knows_swbreak_ = arguments.find("swbreak+") != arguments.npos;
    return fmt::format("PacketSize={:x};QStartNoAckMode+;qXfer:auxv:read+;vContSupported+;"
                       "swbreak+{}",
                       max_packet_size,
                       process_.description("target.xml") ? ";qXfer:features:read+" : "");
  }
  if (name == "QStartNoAckMode") {
    wants_acknowledgements_ = false;
    return "OK";
  }
  if (name == "vKill") {
    end_ = RemoteServer::SessionEnd::killed;
    return "OK";
  }
  if (name == "vCont") {
    return resume_with_actions(arguments);
  }
  if (name == "qXfer") {
    return transfer(arguments);
  }
  if (name == "qfThreadInfo") {
    return list_threads();
  }
  if (name == "qC") {
    return fmt::format("QC{:x}", process_.last_stop().thread);
  }
  if (name == "qProcessInfo") {
    return describe_process();
  }
  static const std::map<std::string_view, const char*> fixed_replies{
      {"vCont?", "vCont;c;C;s;S"}, {"qsThreadInfo", "l"}, {"qAttached", "1"}, {"qSymbol", "OK"}};
  const auto fixed = fixed_replies.find(name);
  return fixed != fixed_replies.end() ? fixed->second : "";
}

std::string RemoteSession::transfer(std::string_view arguments) {
  const auto fields = split(arguments, ':');
  if (fields.size() != 4 || fields[1] != "read" ||
      (fields[0] != "features" && fields[0] != "auxv")) {
    return "";
  }
  std::optional<std::string> object;
  if (fields[0] == "features") {
    object = process_.description(fields[2]);
  } else {
    const Bytes vector = process_.auxiliary_vector();
    object.emplace(vector.begin(), vector.end());
  }
  const auto extent = parse_extent(fields[3]);
  if (!object || !extent || extent->first > object->size()) {
    return reply_malformed;
  }
  const std::string part = object->substr(extent->first, extent->second);
  return (extent->first + part.size() < object->size() ? 'm' : 'l') + part;
}

/// LLDB asks this, and takes the rest from the executable.
std::string RemoteSession::describe_process() const {
  const Abi& abi = process_.target().abi;
  return fmt::format("pid:1;ostype:linux;endian:{};ptrsize:{};",
                     abi.byte_order == ByteOrder::big ? "big" : "little", abi.address_size);
}

std::string RemoteSession::list_threads() {
  std::vector<std::string> ids;
  for (const ThreadId thread : process_.threads()) {
    ids.push_back(fmt::format("{:x}", thread));
  }
  return ids.empty() ? "l" : 'm' + join(ids, ",");
}

std::string RemoteSession::select_thread(std::string_view arguments) {
  if (!arguments.starts_with('g')) {
    return "OK";
  }
  // 0 and -1 mean any thread.
  const ThreadId thread = parse_unsigned(arguments.substr(1), 16).value_or(0);
  if (thread != 0 && std::ranges::count(process_.threads(), thread) == 0) {
    return reply_no_guest;
  }
  process_.select_thread(thread != 0 ? thread : process_.last_stop().thread);
  return "OK";
}

std::string RemoteSession::read_memory(std::string_view arguments) {
  const auto extent = parse_extent(arguments);
  if (!extent) {
    return reply_malformed;
  }
  Address address = process_.target().abi.wrap(extent->first);
  std::string reply;
  // The reply may be shorter than what was asked for, so give what can be read.
  for (auto left = std::min<std::uint64_t>(extent->second, max_packet_size / 2); left != 0;) {
    Bytes part(std::min(left, page_size - address % page_size));
    if (!process_.read(address, part)) {
      return reply.empty() ? reply_no_access : reply;
    }
    reply += to_hex(part);
    address += part.size();
    left -= part.size();
  }
  return reply;
}

std::string RemoteSession::write_memory(std::string_view arguments, bool is_hex) {
  const auto [where, data] = cut_at(arguments, ':');
  const auto extent = parse_extent(where);
  const ByteView raw = bytes_of_text(data);
  const std::optional<Bytes> bytes = is_hex ? from_hex(data) : Bytes(raw.begin(), raw.end());
  if (!extent || !bytes || bytes->size() != extent->second) {
    return reply_malformed;
  }
  const Address address = process_.target().abi.wrap(extent->first);
  return bytes->empty() || (control_ != nullptr && control_->write(address, *bytes))
             ? "OK"
             : reply_no_access;
}

std::string RemoteSession::read_register(std::string_view arguments) {
  const auto number = parse_unsigned(arguments, 16);
  if (!number) {
    return reply_malformed;
  }
  if (std::optional<std::string> value = process_.remote_register(static_cast<unsigned>(*number))) {
    return *value;
  }
  // GDB guesses at further registers, on LoongArch even with a description, and an error would end
  // its command. "xx" makes one unavailable.
  constexpr std::uint64_t max_guessed_register = 1024;
  if (!process_.description("target.xml")) {
    return "";
  }
  return *number < max_guessed_register ? "xx" : reply_no_access;
}

std::string RemoteSession::write_register(std::string_view arguments) {
  const auto [left, right] = cut_at(arguments, '=');
  const auto number = parse_unsigned(left, 16);
  const auto value = from_hex(right);
  if (!number || !value) {
    return reply_malformed;
  }
  // A debugger sets the program counter before it resumes in place, and must not be refused.
  return control_ == nullptr ||
                 control_->set_remote_register(static_cast<unsigned>(*number), *value)
             ? "OK"
             : reply_no_access;
}

std::string RemoteSession::change_breakpoint(std::string_view arguments, bool insert) {
  const auto fields = split(arguments, ',');
  if (fields[0] != "0" && fields[0] != "1") {
    return ""; // A watchpoint, which the debugger then keeps by stepping.
  }
  const auto given = fields.size() > 1 ? parse_unsigned(fields[1], 16) : std::nullopt;
  if (!given) {
    return reply_malformed;
  }
  const Abi& abi = process_.target().abi;
  const Address address = abi.without_mode(abi.wrap(*given));
  // The protocol lets a debugger repeat either request.
  const bool is_change =
      insert ? breakpoints_.insert(address).second : breakpoints_.erase(address) != 0;
  if (is_change && control_ != nullptr) {
    insert ? control_->add_breakpoint(address) : control_->remove_breakpoint(address);
  }
  return "OK";
}

/// Engines resume the thread that stopped, so the first action that covers it counts.
std::string RemoteSession::resume_with_actions(std::string_view actions) {
  for (const std::string_view field : split(actions, ';')) {
    const auto [action, thread] = cut_at(field, ':');
    if (thread.empty() || thread == "-1" ||
        parse_unsigned(thread, 16) == process_.last_stop().thread) {
      return resume_with(action);
    }
  }
  return resume_with("c");
}

std::string RemoteSession::resume_with(std::string_view action) {
  const char letter = action.empty() ? '\0' : action.front();
  Resume how{.single_step = letter == 's' || letter == 'S'};
  if (letter == 'C' || letter == 'S') {
    const auto signal = parse_unsigned(action.substr(1), 16);
    if (!signal || *signal > 0xff) {
      return reply_malformed;
    }
    how.signal = static_cast<int>(*signal);
  } else if (action != "c" && action != "s") {
    return reply_malformed;
  }
  if (process_.last_stop().is_final()) {
    return describe_stop(process_.last_stop());
  }
  return describe_stop(control_ != nullptr ? resume_(how) : stay_in_place());
}

Stop RemoteSession::stay_in_place() {
  const bool hits = breakpoints_.contains(process_.target().abi.without_mode(process_.pc()));
  return {hits ? Stop::Reason::breakpoint : Stop::Reason::interrupted, process_.last_stop().thread};
}

std::string RemoteSession::describe_stop(const Stop& stop) const {
  // `reason` is for LLDB. Without `swbreak`, GDB moves x86's program counter back by one.
  int signal = remote_signal::trap;
  const char* detail = "reason:signal;";
  switch (stop.reason) {
  case Stop::Reason::exited:
    return fmt::format("W{:02x}", stop.exit_status & 0xff);
  case Stop::Reason::killed:
    return fmt::format("X{:02x}", stop.signal);
  case Stop::Reason::stepped:
    detail = "reason:trace;";
    break;
  case Stop::Reason::breakpoint:
    detail = knows_swbreak_ ? "swbreak:;reason:breakpoint;" : "reason:breakpoint;";
    break;
  case Stop::Reason::interrupted:
    signal = remote_signal::interrupt;
    break;
  case Stop::Reason::signal:
    signal = stop.signal;
    break;
  }
  return fmt::format("T{:02x}thread:{:x};{}", signal, stop.thread, detail);
}

/// A debugger that has just arrived owns no breakpoint, and asked for no step or interrupt.
std::string RemoteSession::describe_arrival() const {
  const Stop& stop = process_.last_stop();
  return stop.is_final() || stop.reason == Stop::Reason::signal
             ? describe_stop(stop)
             : fmt::format("T{:02x}thread:{:x};", remote_signal::trap, stop.thread);
}

} // namespace jitrig
