#include "emitters/library/c_request.hpp"

#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace jitrig::emit {
namespace {

static_assert(JITRIG_BUSY == static_cast<int>(ErrorCode::busy));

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

std::string_view or_host(const char* target) { return target != nullptr ? target : host_target(); }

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
  return jitrig_write_detailed_object(target, functions, nullptr, count, options, object, size);
}

jitrig_status jitrig_write_detailed_object(const char* target, const jitrig_function* functions,
                                           const jitrig_details* details, size_t count,
                                           const jitrig_options* options, void** object,
                                           size_t* size) {
  return status_from([&] {
    if (object == nullptr || size == nullptr) {
      return null_argument("object or size");
    }
    *object = nullptr;
    *size = 0;
    Request request;
    std::vector<std::uint8_t> bytes;
    if (Error error = request.read(functions, details, count, options)) {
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
  return jitrig_register_detailed(functions, nullptr, count, options, registration);
}

jitrig_status jitrig_register_detailed(const jitrig_function* functions,
                                       const jitrig_details* details, size_t count,
                                       const jitrig_options* options,
                                       jitrig_registration** registration) {
  return make_handle(registration, [&](Registration& made) {
    Request request;
    if (Error error = request.read(functions, details, count, options)) {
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
    Request request;
    Error error = request.read(function, nullptr, 1, nullptr);
    return error ? error : jitdump_padding(request.functions.front(), *padding);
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
