#pragma once

#include "harness/engine/engine.hpp"

namespace jitrig {

/// Stands between the engine and another observer, and looks only at instructions.
class ForwardingObserver : public Observer {
public:
  explicit ForwardingObserver(Observer& next) : next_(next) {}

  void on_signal(Machine& machine, int signal) override { next_.on_signal(machine, signal); }
  void on_thread(ThreadId thread) override { next_.on_thread(thread); }
  void on_code_changed(AddressRange range) override { next_.on_code_changed(range); }

protected:
  Observer& next_observer() const { return next_; }

private:
  Observer& next_;
};

} // namespace jitrig
