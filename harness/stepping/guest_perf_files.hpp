#pragma once

#include "harness/oracle/oracle.hpp"

namespace jitrig {

/// Takes the jitdumps and perf maps that one of our own guests hands over, for lack of files.
class GuestPerfFiles final : public CodeSource {
public:
  explicit GuestPerfFiles(Oracle& oracle) : oracle_(oracle) {}

  std::vector<Address> on_file_loaded(const CodeUnit& file) override;
  void on_file_unloaded(const CodeUnit& /*file*/) override {}
  void on_hook(Address hook, Machine& machine) override;
  void audit(Memory& /*memory*/) override {}

private:
  Oracle& oracle_;
  std::optional<Address> write_jitdump_;
};

} // namespace jitrig
