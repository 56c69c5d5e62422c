#pragma once

#include "harness/support/process.hpp"

namespace jitrig {

/// A program and all that it starts. A process of ours stands above them, adopts the orphans, and
/// kills what is left when told to or when jitrig dies, however that happens.
class ProcessTree {
public:
  /// Work for the keeper, whenever `input` can be read.
  struct Duty {
    int input = -1;
    std::function<void()> serve{};
  };
  /// All of them run in forked children, so the caller may have no other threads.
  struct Roles {
    /// In the keeper, before there is a first process. Nothing stops the run.
    std::function<std::optional<Duty>()> prepare;
    /// It must not return.
    std::function<void()> become_first;
    /// In the keeper, whenever `update` would learn something.
    std::function<void()> on_change;
  };

  explicit ProcessTree(const Roles& roles);
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree() { end_all(); }

  /// Does not wait.
  void update();
  pid_t first() const { return first_; }
  const std::optional<ProcessEnd>& first_end() const { return first_end_; }
  /// Whether every process has ended.
  bool is_empty() const { return keeper_end_.has_value(); }
  /// Set when something else than the end of all processes ended the keeper.
  std::optional<ProcessEnd> keeper_failure() const;

  /// Returns those that were still there, once they are gone.
  std::vector<pid_t> end_all();

private:
  struct Event {
    enum class Kind : int { started, first_ended, killed };
    Kind kind;
    int value;
  };

  [[noreturn]] static void keep(const Roles& roles, const FileDescriptor& lifeline,
                                const FileDescriptor& events);

  pid_t keeper_ = -1;
  FileDescriptor lifeline_;
  FileDescriptor events_;
  pid_t first_ = 0;
  std::optional<ProcessEnd> first_end_;
  std::optional<ProcessEnd> keeper_end_;
  std::vector<pid_t> killed_;
};

} // namespace jitrig
