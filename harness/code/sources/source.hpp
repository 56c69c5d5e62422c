#pragma once

#include "harness/code/code_map.hpp"

namespace jitrig {

/// One way in which programs publish generated code. It turns what a program does into units of the
/// code map.
class CodeSource {
public:
  CodeSource() = default;
  CodeSource(const CodeSource&) = delete;
  CodeSource& operator=(const CodeSource&) = delete;
  virtual ~CodeSource() = default;

  /// Returns the addresses in the file at which `on_hook` must be called.
  virtual std::vector<Address> on_file_loaded(const CodeUnit& file) = 0;
  virtual void on_file_unloaded(const CodeUnit& file) = 0;
  /// Before the instruction at `hook` executes.
  virtual void on_hook(Address hook, Machine& machine) = 0;
  /// Looks for what was published in silence. No other thread may be running.
  virtual void audit(Memory& memory) = 0;
};

} // namespace jitrig
