#pragma once

#include <jitrig/emit.h>
#include <jitrig/registration.hpp>

#include <map>

namespace jitrig::emit {

inline Error null_argument(const std::string& name) {
  return {ErrorCode::bad_option, name + " is null"};
}

inline const char* or_empty(const char* text) { return text != nullptr ? text : ""; }

/// A C caller's arguments, in the library's own types.
class Request {
public:
  /// `details` and `given_options` may be null.
  Error read(const jitrig_function* given, const jitrig_details* details, std::size_t count,
             const jitrig_options* given_options);

  std::vector<Function> functions{};
  Options options{};
  Audience audience = Audience::debuggers;

private:
  Error read_options(const jitrig_options& given);
  Error read_details(const jitrig_details& from, Function& to);
  Error read_variables(const jitrig_details& from, Function& to);
  /// The copy is filled in by `read_types`, since types may point at each other.
  const SourceType* copy_of(const jitrig_type* type);
  Error read_types(const Function& user);

  std::map<const jitrig_type*, SourceType> types_;
  std::vector<const jitrig_type*> unread_types_;
};

} // namespace jitrig::emit
