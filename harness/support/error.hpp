#pragma once

#include <stdexcept>

namespace jitrig {

/// Bad input, bad usage or a broken tool. The message names the place and the cause; it becomes
/// the status ERROR, or exit status 2.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A missing tool or an emulator's limit. The message is the reason given with UNSUPPORTED.
class Unsupported : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace jitrig
