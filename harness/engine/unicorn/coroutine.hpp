#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace jitrig {

/// A function that can pause anywhere, even beneath Unicorn's generated code. It has a thread for
/// the sake of the stack, and runs only while its caller waits.
class Coroutine {
public:
  explicit Coroutine(std::function<void()> body) : body_(std::move(body)) {}

  bool is_paused() const { return thread_.joinable() && !has_ended_; }

  /// Runs the body until it pauses or ends, and rethrows what it threw. After an end, it starts
  /// anew. The body must have ended before this object does.
  void run() {
    if (is_paused()) {
      may_run_.release();
    } else {
      has_ended_ = false;
      thread_ = std::jthread([this] { run_body(); });
    }
    has_paused_.acquire();
    if (thrown_) {
      std::rethrow_exception(std::exchange(thrown_, nullptr));
    }
  }

  /// From the body.
  void pause() {
    has_paused_.release();
    may_run_.acquire();
  }

private:
  /// libstdc++'s own can lose a wake-up.
  class Semaphore {
  public:
    void release() {
      const std::lock_guard lock(mutex_);
      is_free_ = true;
      freed_.notify_one();
    }
    void acquire() {
      std::unique_lock lock(mutex_);
      freed_.wait(lock, [this] { return std::exchange(is_free_, false); });
    }

  private:
    std::mutex mutex_;
    std::condition_variable freed_;
    bool is_free_ = false;
  };

  void run_body() {
    try {
      body_();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    has_ended_ = true;
    has_paused_.release();
  }

  std::function<void()> body_;
  Semaphore may_run_;
  Semaphore has_paused_;
  bool has_ended_ = false;
  std::exception_ptr thrown_;
  std::jthread thread_;
};

} // namespace jitrig
