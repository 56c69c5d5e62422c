#include "harness/check/inbox.hpp"

#include "harness/engine/signals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace jitrig {
namespace {

template <typename... Cases> struct MessageCases : Cases... {
  using Cases::operator()...;
};
template <typename... Cases> MessageCases(Cases...) -> MessageCases<Cases...>;

class HaltedMemory final : public Memory {
public:
  explicit HaltedMemory(Channel& channel) : channel_(channel) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    return channel_.read_halted(address, into);
  }

private:
  Channel& channel_;
};

std::string describe_unfollowed(const message::Executing& exec) {
  return fmt::format("the program {} was not followed: {}", exec.program,
                     exec.why_unfollowed.empty() ? "QEMU did not start it" : exec.why_unfollowed);
}

} // namespace

TargetEvidence& Inbox::evidence_of(const Target& target) {
  const auto found = std::ranges::find_if(
      targets_, [&](const TargetEvidence& known) { return &known.account.target() == &target; });
  return found != targets_.end() ? *found : targets_.emplace_back(target, options_);
}

void Inbox::receive() {
  channel_.receive([&](ByteView batch) {
    Sender sender;
    std::memcpy(&sender, batch.data(), std::min(sizeof sender, batch.size()));
    if (batch.size() < sizeof sender || sender.target >= all_targets().size()) {
      throw Error("the evidence is damaged: a batch has no sender");
    }
    TargetEvidence& evidence = evidence_of(*all_targets()[sender.target]);
    for (batch = batch.subspan(sizeof sender); !batch.empty();) {
      take(sender, evidence, reader_.read(batch, evidence.account.target().abi));
    }
  });
}

/// The number may have belonged to an earlier process.
Inbox::Process& Inbox::renew(pid_t id) {
  Process& process = processes_[id];
  if (process.exec) {
    unfollowed_.insert(describe_unfollowed(*process.exec));
  }
  if (process.has_died()) {
    earlier_deaths_.push_back(process);
  }
  ++process_count_;
  return process = {};
}

void Inbox::take(const Sender& sender, TargetEvidence& evidence, Message message) {
  for (const auto& extension : extensions_) {
    extension->on_message(sender, message);
  }
  times_.note(sender.process, message);
  std::visit(
      MessageCases{
          [&](Record& record) {
            for (const auto& extension : extensions_) {
              extension->on_record(record);
            }
            evidence.account.write(std::move(record));
          },
          [&](message::Started& started) {
            process_count_ += processes_.contains(sender.process) ? 0 : 1;
            processes_[sender.process] = {std::filesystem::path(started.program).filename()};
            processes_[sender.process].cpu = started.cpu;
            is_cpu_requested_ |= started.requested_cpu == started.cpu;
            evidence.cpus.insert(started.cpu);
            if (!started.requested_cpu.empty()) {
              requested_cpus_[started.requested_cpu] |= started.requested_cpu == started.cpu;
            }
            has_used_sysroot_ |= started.uses_requested_sysroot;
          },
          [&](message::Forked& forked) {
            Process& child = renew(sender.process);
            child.name = name_of(forked.parent);
            child.cpu = processes_.contains(forked.parent) ? processes_[forked.parent].cpu : "";
          },
          [&](message::Executing& exec) {
            // An earlier one was refused by the kernel.
            std::optional<message::Executing>& latest = processes_[sender.process].exec;
            if (latest) {
              unfollowed_.insert(describe_unfollowed(*latest));
            }
            latest = std::move(exec);
          },
          [&](message::ExecFailed&) { processes_[sender.process].exec.reset(); },
          [&](message::Ended& ended) {
            Process& process = processes_[sender.process];
            process.has_ended = true;
            process.signal = ended.signal;
            if (!ended.has_left_loader || !ended.instruction.empty()) {
              farewells_[sender.process] = {process.name, &evidence.account.target(), process.cpu,
                                            is_cpu_requested_, std::move(ended)};
            }
          },
          [&](message::Lacked& lacked) { lacks_.insert(std::move(lacked.what)); },
          [&](message::NativeExec& exec) {
            std::ranges::move(exec.names, std::back_inserter(native_names_));
          },
          [&](message::ProgramEnded& end) {
            program_process_ = sender.process;
            program_end_ = end.signal.empty() ? ProgramEnd{.exit_status = end.exit_status}
                                              : ProgramEnd{.signal = end.signal};
          },
          [&](message::Failed& failed) { failure_ = failure_.value_or(std::move(failed)); },
          [&](message::Unchecked& note) { evidence.unchecked.insert(std::move(note.sentence)); },
          [&](message::TraceLine& line) { std::fputs(line.text.c_str(), stderr); },
          [&](std::unique_ptr<message::Halted>& halted) { serve(*halted, evidence.account); },
          [](const auto& /*for_an_extension*/) {}},
      message);
}

void Inbox::serve(const message::Halted& halted, Account& account) {
  HaltedMemory memory(channel_);
  std::vector<Address> addresses;
  for (const auto& extension : extensions_) {
    std::ranges::copy(extension->on_halt(halted, memory, account), std::back_inserter(addresses));
  }
  channel_.resume_halted(addresses);
}

CheckProgress Inbox::progress() const {
  CheckProgress progress{.processes = process_count_};
  for (const TargetEvidence& evidence : targets_) {
    progress.instructions_checked += evidence.account.progress();
  }
  return progress;
}

bool Inbox::has_vanished(pid_t process) const {
  const auto found = processes_.find(process);
  return found != processes_.end() && !found->second.has_ended && !found->second.exec;
}

std::string Inbox::name_of(pid_t process) const {
  const auto found = processes_.find(process);
  return found == processes_.end() ? "a process that was not followed"
         : found->second.exec
             ? std::filesystem::path(found->second.exec->program).filename().string()
             : found->second.name;
}

std::vector<ProcessFarewell> Inbox::farewells() const {
  std::vector<ProcessFarewell> list;
  list.reserve(farewells_.size());
  for (const auto& [id, farewell] : farewells_) {
    list.push_back(farewell);
  }
  return list;
}

std::set<std::string> Inbox::unfollowed() const {
  std::set<std::string> sentences = unfollowed_;
  for (const auto& [id, process] : processes_) {
    if (process.exec) {
      sentences.insert(describe_unfollowed(*process.exec));
    }
  }
  return sentences;
}

std::vector<std::string> Inbox::deaths(std::span<const pid_t> known) const {
  std::vector<Process> dead = earlier_deaths_;
  for (const auto& [id, process] : processes_) {
    if (process.has_died() && std::ranges::count(known, id) == 0) {
      dead.push_back(process);
    }
  }
  std::map<std::string, std::size_t> counts;
  for (const Process& process : dead) {
    // QEMU sees only the signals that would dump core.
    ++counts[fmt::format("the rest of {}: it was killed by {}", process.name,
                         process.signal != 0
                             ? remote_signal_name(remote_signal_from_host(process.signal))
                             : "a signal such as SIGKILL, SIGTERM or SIGPIPE")];
  }
  std::vector<std::string> sentences;
  sentences.reserve(counts.size());
  for (const auto& [sentence, count] : counts) {
    sentences.push_back(count == 1 ? sentence : fmt::format("{} ({} processes)", sentence, count));
  }
  return sentences;
}

std::string Inbox::unknown_cpu() const {
  const auto unknown =
      std::ranges::find(requested_cpus_, false, &decltype(requested_cpus_)::value_type::second);
  return unknown != requested_cpus_.end() ? unknown->first : "";
}

} // namespace jitrig
