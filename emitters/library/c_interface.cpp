#include <jitrig/emit.h>
#include <jitrig/registration.hpp>

#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace jitrig::emit {
namespace {

static_assert(JITRIG_BUSY == static_cast<int>(ErrorCode::busy));
static_assert(JITRIG_ESCAPE == static_cast<int>(FrameEvent::Kind::escape));

thread_local std::string last_message;
thread_local bool ran_out_of_memory = false;

/// No exception may cross into C.
template <typename Work> jitrig_status status_from(Work work) {
  try {
    Error error = work();
    if (error) {
      last_message = std::move(error.message);
      ran_out_of_memory = false;
    }
    return static_cast<jitrig_status>(error.code);
  } catch (const std::bad_alloc&) {
    ran_out_of_memory = true;
  } catch (const std::length_error&) {
    ran_out_of_memory = true;
  }
  return JITRIG_OUT_OF_MEMORY;
}

Error null_argument(const std::string& name) { return {ErrorCode::bad_option, name + " is null"}; }

const char* or_empty(const char* text) { return text != nullptr ? text : ""; }

std::string_view or_host(const char* target) { return target != nullptr ? target : host_target(); }

Error convert(const jitrig_function& from, Function& to) {
  to.name = or_empty(from.name);
  const auto refuse_it = [&](ErrorCode code, const char* cause) {
    return Error{code, "function '" + to.name + "': " + cause};
  };
  constexpr std::uint32_t flags =
      JITRIG_NO_ROWS | JITRIG_SIGNAL_FRAME | JITRIG_OWN_RETURN_COLUMN | JITRIG_SECOND_KEY;
  if ((from.flags & ~flags) != 0) {
    return refuse_it(ErrorCode::bad_function, "it has an unknown flag");
  }
  if ((from.lines == nullptr && from.line_count != 0) ||
      (from.events == nullptr && from.event_count != 0)) {
    return refuse_it(ErrorCode::bad_function, "its lines or events are null, but have a count");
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
    if (event.kind > JITRIG_ESCAPE || (event.expression == nullptr && event.expression_size != 0)) {
      return refuse_it(ErrorCode::bad_event, "an event has an unknown kind or a null expression");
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

/// A C caller's arguments, in the library's own types.
struct Request {
  std::vector<Function> functions{};
  Options options{};
  Audience audience = Audience::debuggers;

  Error read(const jitrig_function* given, std::size_t count, const jitrig_options* given_options) {
    if (given == nullptr && count != 0) {
      return null_argument("functions");
    }
    functions.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      if (Error error = convert(given[i], functions[i])) {
        return error;
      }
    }
    return given_options != nullptr ? read_options(*given_options) : Error{};
  }

  Error read_options(const jitrig_options& given) {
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
};

template <typename Work> jitrig_status make_handle(jitrig_registration** handle, Work work) {
  return status_from([&] {
    if (handle == nullptr) {
      return null_argument("registration");
    }
    *handle = nullptr;
    Registration registration;
    Error error = work(registration);
    *handle = reinterpret_cast<jitrig_registration*>(registration.release());
    return error;
  });
}

} // namespace

extern "C" {

const char* jitrig_error_message(void) {
  return ran_out_of_memory ? "out of memory" : last_message.c_str();
}

jitrig_status jitrig_find_register(const char* target, const char* name, uint32_t* number) {
  return status_from([&] {
    if (number == nullptr) {
      return null_argument("number");
    }
    const auto found = find_register(or_host(target), or_empty(name));
    if (!found) {
      return Error{ErrorCode::bad_option, "no register '" + std::string(or_empty(name)) +
                                              "' on target '" + std::string(or_host(target)) + "'"};
    }
    *number = *found;
    return Error{};
  });
}

jitrig_status jitrig_write_object(const char* target, const jitrig_function* functions,
                                  size_t count, const jitrig_options* options, void** object,
                                  size_t* size) {
  return status_from([&] {
    if (object == nullptr || size == nullptr) {
      return null_argument("object or size");
    }
    *object = nullptr;
    *size = 0;
    Request request;
    std::vector<std::uint8_t> bytes;
    if (Error error = request.read(functions, count, options)) {
      return error;
    }
    if (Error error = write_object(or_host(target), request.functions, request.options, bytes)) {
      return error;
    }
    *object = std::malloc(bytes.size());
    if (*object == nullptr) {
      throw std::bad_alloc();
    }
    std::memcpy(*object, bytes.data(), bytes.size());
    *size = bytes.size();
    return Error{};
  });
}

jitrig_status jitrig_register(const jitrig_function* functions, size_t count,
                              const jitrig_options* options, jitrig_registration** registration) {
  return make_handle(registration, [&](Registration& made) {
    Request request;
    if (Error error = request.read(functions, count, options)) {
      return error;
    }
    return register_functions(request.functions, request.options, request.audience, made);
  });
}

jitrig_status jitrig_jitdump_padding(const jitrig_function* function, uint64_t* padding) {
  return status_from([&] {
    if (function == nullptr || padding == nullptr) {
      return null_argument("function or padding");
    }
    Function converted;
    Error error = convert(*function, converted);
    return error ? error : jitdump_padding(converted, *padding);
  });
}

jitrig_status jitrig_register_object(const void* object, size_t size,
                                     jitrig_registration** registration) {
  return make_handle(registration, [&](Registration& made) {
    const auto* bytes = static_cast<const std::uint8_t*>(object);
    return bytes == nullptr ? null_argument("object")
                            : register_object({bytes, bytes + size}, made);
  });
}

void jitrig_unregister(jitrig_registration* registration) {
  Registration(reinterpret_cast<RegisteredObject*>(registration)).reset();
}

jitrig_status jitrig_share_interface(const jitrig_shared_interface* shared) {
  const jitrig_shared_interface given = shared != nullptr ? *shared : jitrig_shared_interface{};
  return status_from([&] {
    return share_interface(
        {given.descriptor, given.register_code, given.lock, given.unlock, given.context});
  });
}

} // extern "C"

} // namespace jitrig::emit
