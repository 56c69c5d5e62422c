#include "emitters/library/c_request.hpp"

#include "emitters/library/refusal.hpp"

namespace jitrig::emit {
namespace {

static_assert(JITRIG_ESCAPE == static_cast<int>(FrameEvent::Kind::escape));
static_assert(JITRIG_STRUCT == static_cast<int>(SourceType::Kind::structure));
static_assert(JITRIG_CONSTANT == static_cast<int>(VariableLocation::Kind::constant));
static_assert(JITRIG_CATCH_TYPE == static_cast<int>(ExceptionHandler::Kind::catch_type));

bool is_lacking(const void* items, std::size_t count) { return items == nullptr && count != 0; }

/// One that is too large for the enumeration stays unknown, for the writer to refuse.
template <typename Kind> Kind as_kind(std::uint32_t number) {
  return static_cast<Kind>(number < UINT8_MAX ? number : UINT8_MAX);
}

Error read_code(const jitrig_function& from, Function& to) {
  to.name = or_empty(from.name);
  constexpr std::uint32_t flags =
      JITRIG_NO_ROWS | JITRIG_SIGNAL_FRAME | JITRIG_OWN_RETURN_COLUMN | JITRIG_SECOND_KEY;
  if ((from.flags & ~flags) != 0) {
    return refuse(ErrorCode::bad_function, to, "it has an unknown flag");
  }
  if (is_lacking(from.lines, from.line_count) || is_lacking(from.events, from.event_count)) {
    return refuse(ErrorCode::bad_function, to, "its lines or events are null, but have a count");
  }
  to.address = from.address;
  to.size = from.size;
  to.file = or_empty(from.file);
  to.lines.reserve(from.line_count);
  for (const jitrig_line& line : std::span(from.lines, from.line_count)) {
    to.lines.push_back({line.at, line.line, or_empty(line.file), line.ends_prologue != 0});
  }
  to.events.reserve(from.event_count);
  for (const jitrig_event& event : std::span(from.events, from.event_count)) {
    if (event.kind > JITRIG_ESCAPE || is_lacking(event.expression, event.expression_size)) {
      return refuse(ErrorCode::bad_event, to, "an event has an unknown kind or a null expression");
    }
    to.events.push_back({event.at,
                         static_cast<FrameEvent::Kind>(event.kind),
                         event.reg,
                         event.value,
                         {event.expression, event.expression + event.expression_size}});
  }
  to.has_rows = (from.flags & JITRIG_NO_ROWS) == 0;
  to.is_signal_frame = (from.flags & JITRIG_SIGNAL_FRAME) != 0;
  if ((from.flags & JITRIG_OWN_RETURN_COLUMN) != 0) {
    to.return_column = from.return_column;
  }
  if (from.descriptor_address != 0) {
    to.descriptor = {from.descriptor_address, from.toc};
  }
  to.local_entry_offset = from.local_entry_offset;
  to.uses_second_key = (from.flags & JITRIG_SECOND_KEY) != 0;
  return {};
}

Error read_scopes(const jitrig_details& from, Function& to) {
  if (is_lacking(from.scopes, from.scope_count)) {
    return refuse(ErrorCode::bad_function, to, "its scopes are null, but have a count");
  }
  for (const jitrig_scope& scope : std::span(from.scopes, from.scope_count)) {
    if (is_lacking(scope.ranges, scope.range_count)) {
      return refuse(ErrorCode::bad_function, to, "a scope's ranges are null, but have a count");
    }
    to.scopes.push_back(
        {or_empty(scope.name), scope.parent, {}, scope.call_line, or_empty(scope.call_file)});
    for (const jitrig_range& range : std::span(scope.ranges, scope.range_count)) {
      to.scopes.back().ranges.push_back({range.begin, range.end});
    }
  }
  return {};
}

Error read_handlers(const jitrig_details& from, Function& to) {
  if (is_lacking(from.handlers, from.handler_count)) {
    return refuse(ErrorCode::bad_function, to, "its handlers are null, but have a count");
  }
  for (const jitrig_handler& handler : std::span(from.handlers, from.handler_count)) {
    to.handlers.push_back({{handler.calls.begin, handler.calls.end},
                           handler.landing_pad,
                           as_kind<ExceptionHandler::Kind>(handler.kind),
                           handler.type_info});
  }
  return {};
}

} // namespace

const SourceType* Request::copy_of(const jitrig_type* type) {
  if (type != nullptr && !types_.contains(type)) {
    unread_types_.push_back(type);
  }
  return type != nullptr ? &types_[type] : nullptr;
}

Error Request::read_types(const Function& user) {
  while (!unread_types_.empty()) {
    const jitrig_type& from = *unread_types_.back();
    unread_types_.pop_back();
    if (is_lacking(from.members, from.member_count)) {
      return refuse(ErrorCode::bad_function, user, "a type's members are null, but have a count");
    }
    SourceType& to = types_[&from];
    to = {as_kind<SourceType::Kind>(from.kind), or_empty(from.name), from.size,
          copy_of(from.pointee)};
    for (const jitrig_member& member : std::span(from.members, from.member_count)) {
      to.members.push_back({or_empty(member.name), copy_of(member.type), member.offset});
    }
  }
  return {};
}

Error Request::read_variables(const jitrig_details& from, Function& to) {
  if (is_lacking(from.variables, from.variable_count)) {
    return refuse(ErrorCode::bad_function, to, "its variables are null, but have a count");
  }
  for (const jitrig_variable& variable : std::span(from.variables, from.variable_count)) {
    if (is_lacking(variable.locations, variable.location_count)) {
      return refuse(ErrorCode::bad_function, to,
                    "a variable's locations are null, but have a count");
    }
    to.variables.push_back({or_empty(variable.name),
                            copy_of(variable.type),
                            {},
                            variable.scope,
                            variable.is_parameter != 0});
    for (const jitrig_location& place : std::span(variable.locations, variable.location_count)) {
      to.variables.back().locations.push_back(
          {place.at, as_kind<VariableLocation::Kind>(place.kind), place.reg, place.value});
    }
  }
  return read_types(to);
}

Error Request::read_details(const jitrig_details& from, Function& to) {
  if (Error error = read_scopes(from, to)) {
    return error;
  }
  if (Error error = read_handlers(from, to)) {
    return error;
  }
  return read_variables(from, to);
}

Error Request::read(const jitrig_function* given, const jitrig_details* details, std::size_t count,
                    const jitrig_options* given_options) {
  if (is_lacking(given, count)) {
    return null_argument("functions");
  }
  functions.resize(count);
  for (std::size_t index = 0; index < count; ++index) {
    if (Error error = read_code(given[index], functions[index])) {
      return error;
    }
    if (Error error =
            details != nullptr ? read_details(details[index], functions[index]) : Error{}) {
      return error;
    }
  }
  return given_options != nullptr ? read_options(*given_options) : Error{};
}

Error Request::read_options(const jitrig_options& given) {
  constexpr std::uint32_t flags = JITRIG_DEBUG_FRAME | JITRIG_TEXT_RELATIVE | JITRIG_IN_PROCESS |
                                  JITRIG_PERF_MAP | JITRIG_JITDUMP;
  if ((given.flags & ~flags) != 0 || given.type > JITRIG_SHARED) {
    return {ErrorCode::bad_option, "the options have an unknown flag or type"};
  }
  options.type = given.type == JITRIG_EXECUTABLE    ? ObjectType::executable
                 : given.type == JITRIG_RELOCATABLE ? ObjectType::relocatable
                                                    : ObjectType::shared;
  if ((given.flags & JITRIG_DEBUG_FRAME) != 0) {
    options.frame_section = FrameSection::debug_frame;
  }
  options.text_relative = (given.flags & JITRIG_TEXT_RELATIVE) != 0;
  options.writes_perf_map = (given.flags & JITRIG_PERF_MAP) != 0;
  options.writes_jitdump = (given.flags & JITRIG_JITDUMP) != 0;
  if ((given.flags & JITRIG_IN_PROCESS) != 0) {
    audience = Audience::debuggers_and_process;
  }
  if (given.dwarf_version != 0) {
    options.dwarf_version = given.dwarf_version;
  }
  if (given.code_alignment != 0) {
    options.max_padding = given.code_alignment - 1;
  }
  options.directory = or_empty(given.directory);
  return {};
}

} // namespace jitrig::emit
