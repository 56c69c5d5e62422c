#include "harness/relay/correspondent.hpp"

#include "harness/unwind/descriptors/descriptor_table.hpp"
#include "harness/unwind/trace.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace jitrig {

UnwinderOptions CheckSettings::unwinder_options() const {
  return {unwinder,
          has_descriptors ? std::make_shared<DescriptorFile>(descriptors, "descriptors") : nullptr};
}

Correspondent::Correspondent(Channel& channel, const Target& target, bool gathers, pid_t process)
    : channel_(channel), target_(target), gathers_(gathers), process_(process),
      settings_(decode_settings(channel.settings())) {
  start_batch();
  traced_categories = settings_.traced_categories;
  // The program may have put anything in place of standard error.
  set_trace_sink([this](std::string_view line) { say(message::TraceLine{std::string(line)}); });
}

void Correspondent::start_batch() {
  const auto targets = all_targets();
  const Sender sender{
      process_ != 0 ? process_ : getpid(),
      static_cast<std::uint32_t>(std::ranges::find(targets, &target_) - targets.begin())};
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(&sender);
  batch_.assign(bytes, bytes + sizeof sender);
  whole_size_ = batch_.size();
}

void Correspondent::write(Record&& record) {
  const auto* unit = std::get_if<record::Unit>(&record);
  // jitrig must open the file before the program can remove it.
  names_file_ |= unit != nullptr && !unit->unit->is_generated();
  say(std::move(record));
}

void Correspondent::say(const Message& message) {
  batch_.resize(whole_size_);
  writer_.append(message, batch_);
  whole_size_ = batch_.size();
  if (!gathers_) {
    send();
  }
}

void Correspondent::send() {
  constexpr std::size_t max_kept_capacity = 1U << 20U;
  channel_.send(ByteView(batch_).first(std::exchange(whole_size_, sizeof(Sender))),
                std::exchange(names_file_, false));
  if (batch_.capacity() > max_kept_capacity) {
    batch_.resize(whole_size_);
    batch_.shrink_to_fit();
  }
}

OracleOptions Correspondent::oracle_options(std::function<void(message::Halted&)> describe) {
  OracleOptions options{
      .unwinder = settings_.unwinder_options(),
      .instances = {.choice = settings_.choice, .observes_all = settings_.observes_all},
      .visit_limit = settings_.visit_limit,
      .keeps_snapshots = settings_.keeps_snapshots,
      .keeps_text = settings_.keeps_text};
  if (settings_.halts) {
    options.on_halt = [this, describe = std::move(describe)](const Halt& halt, Machine& machine) {
      auto halted = std::make_unique<message::Halted>(
          message::Halted{halt, machine.pc(), machine.registers(all_slots)});
      describe(*halted);
      batch_.resize(whole_size_);
      writer_.append(std::move(halted), batch_);
      whole_size_ = sizeof(Sender);
      return channel_.halt(batch_, machine);
    };
  }
  return options;
}

} // namespace jitrig
