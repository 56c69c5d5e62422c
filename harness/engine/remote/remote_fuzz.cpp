#include "harness/engine/remote/description.hpp"
#include "harness/engine/remote/packet.hpp"
#include "harness/engine/remote/session.hpp"
#include "harness/support/text.hpp"

#include <algorithm>
#include <cstdlib>

namespace jitrig {
namespace {

void require_of_protocol(bool holds) {
  if (!holds) {
    std::abort();
  }
}

/// A guest with memory below 0x30000, two threads, and a different stop at each resumption.
class ScriptedEngine final : public StoppedProcess, public RunControl {
public:
  explicit ScriptedEngine(const Target& target) : target_(target) {}

  bool read(Address address, std::span<std::uint8_t> /*into*/) override {
    return address < 0x30000;
  }
  bool write(Address address, ByteView /*bytes*/) override { return address < 0x30000; }
  Address pc() override { return 0x1000; }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return registers_; }
  const Target& target() const override { return target_; }

  Stop resume(Resume how) override {
    require_of_protocol(!stop_.is_final());
    stop_ = {static_cast<Stop::Reason>((how.signal + resumptions_++) % 6), 1, how.signal};
    return stop_;
  }
  void interrupt() override {}
  const Stop& last_stop() const override { return stop_; }

  void add_breakpoint(Address address) override { breakpoints.insert(address); }
  void remove_breakpoint(Address address) override {
    require_of_protocol(breakpoints.erase(address) == 1);
  }

  std::vector<ThreadId> threads() override { return {1, 2}; }
  void select_thread(ThreadId thread) override { require_of_protocol(thread == 1 || thread == 2); }

  std::optional<std::string> description(std::string_view annex) override {
    return annex == "target.xml" ? std::optional<std::string>("<target>$#}*</target>")
                                 : std::nullopt;
  }
  std::string remote_registers() override { return "00xx"; }
  std::optional<std::string> remote_register(unsigned number) override {
    return number < 2 ? std::optional<std::string>("00") : std::nullopt;
  }
  bool set_remote_register(unsigned number, ByteView /*value*/) override { return number < 2; }
  Bytes auxiliary_vector() override { return Bytes(32, '#'); }

  std::multiset<Address> breakpoints;

private:
  const Target& target_;
  RegisterSet registers_;
  Stop stop_{.thread = 1};
  int resumptions_ = 0;
};

/// What is framed must come out as it went in.
void require_round_trip(std::string_view payload) {
  PacketReader reader;
  reader.feed(frame_packet(payload));
  const std::optional<PacketReader::Item> item = reader.next();
  require_of_protocol(item && item->kind == PacketReader::Item::Kind::packet &&
                      item->payload == payload);
}

} // namespace
} // namespace jitrig

// The input's lines serve as pieces of a byte stream, as a debugger's packets, and all together as
// QEMU's description of its registers.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace jitrig;
  const std::string_view text(reinterpret_cast<const char*>(data), std::min(size, max_packet_size));
  ScriptedEngine engine(*all_targets()[size % all_targets().size()]);
  {
    PacketReader reader;
    RemoteSession session(engine, size % 5 != 0 ? &engine : nullptr,
                          [&](Resume how) { return engine.resume(how); });
    for (const std::string_view line : split(text, '\n')) {
      reader.feed(line);
      while (reader.next()) {
      }
      require_round_trip(line);
      require_round_trip(session.answer(line));
    }
  }
  require_of_protocol(engine.breakpoints.empty());
  read_description([&](std::string_view /*annex*/) { return std::string(text); });
  return 0;
}
