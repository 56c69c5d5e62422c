#include "emitters/library/host.hpp"
#include "emitters/library/jit_interface.hpp"
#include "emitters/library/object_writer.hpp"
#include "emitters/library/perf_files.hpp"
#include "emitters/library/perf_records.hpp"
#include "emitters/library/process_locks.hpp"
#include "emitters/library/process_unwinder.hpp"
#include "emitters/library/refusal.hpp"
#include "emitters/library/stale_perf_map.hpp"

#include <jitrig/registration.hpp>

#include <atomic>
#include <mutex>

namespace jitrig::emit {

struct RegisteredObject {
  JitEntry entry{};
  Bytes object{};
  ProcessTable process_table{};
};

namespace {

/// Before the program's own constructors, which may register, and may add handlers for fork that
/// must run outside ours.
[[gnu::constructor(101)]] void join_process() {
  hold_locks_across_forks();
  watch_for_stale_perf_maps();
  find_process_unwinders();
}

struct Registry {
  SharedInterface shared{};
  std::size_t registered = 0;
};

// Never constructed at run time, so that other static objects may register and unregister.
constinit Registry registry{};

/// Holds our locks, and the other JIT's, for one change to the list.
class ListEdit {
public:
  ListEdit() {
    if (shared_.lock != nullptr) {
      shared_.lock(shared_.context);
    }
    change_mutex.lock();
  }
  ListEdit(const ListEdit&) = delete;
  ListEdit& operator=(const ListEdit&) = delete;
  ~ListEdit() {
    change_mutex.unlock();
    if (shared_.unlock != nullptr) {
      shared_.unlock(shared_.context);
    }
  }

  void link(JitEntry& entry) const {
    JitDescriptor& list = descriptor();
    entry.next = list.first;
    // A debugger may attach at any instruction, and must never reach a half-made entry.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    list.first = &entry;
    if (entry.next != nullptr) {
      entry.next->previous = &entry;
    }
    ++registry.registered;
    announce(JitAction::add, entry);
  }

  void unlink(JitEntry& entry) const {
    (entry.previous != nullptr ? entry.previous->next : descriptor().first) = entry.next;
    if (entry.next != nullptr) {
      entry.next->previous = entry.previous;
    }
    --registry.registered;
    announce(JitAction::remove, entry);
  }

private:
  JitDescriptor& descriptor() const {
    return shared_.descriptor != nullptr ? *static_cast<JitDescriptor*>(shared_.descriptor)
                                         : __jit_debug_descriptor;
  }

  void announce(JitAction action, JitEntry& entry) const {
    JitDescriptor& list = descriptor();
    list.relevant = &entry;
    list.action = action;
    // Another JIT's function may be visibly empty, and link-time optimisation must not drop the
    // call.
    void (*volatile const register_code)() =
        shared_.register_code != nullptr ? shared_.register_code : __jit_debug_register_code;
    register_code();
    list.action = JitAction::none;
    list.relevant = nullptr;
  }

  std::lock_guard<std::mutex> ours_{list_mutex};
  const SharedInterface& shared_ = registry.shared;
};

Registration publish(std::unique_ptr<RegisteredObject> registered) {
  registered->entry.object = registered->object.data();
  registered->entry.object_size = registered->object.size();
  ListEdit().link(registered->entry);
  return Registration(registered.release());
}

} // namespace

void Unregister::operator()(RegisteredObject* object) const noexcept {
  ListEdit().unlink(object->entry);
  delete object;
}

Error register_functions(std::span<const Function> functions, const Options& options,
                         Audience audience, Registration& registration) {
  registration.reset();
  const Abi* abi = host_abi();
  if (abi == nullptr) {
    return {ErrorCode::unknown_target, "this program was built for an unknown target"};
  }
  for (const Function& function : functions) {
    if (!function.handlers.empty() && audience != Audience::debuggers_and_process) {
      return refuse(ErrorCode::bad_function, function,
                    "its handlers need the process's own unwinder among the audience");
    }
  }
  auto registered = std::make_unique<RegisteredObject>();
  if (Error error = write_object(*abi, functions, options, registered->object)) {
    return error;
  }
  if (audience == Audience::debuggers_and_process) {
    if (Error error = registered->process_table.install(*abi, functions, options)) {
      return error;
    }
  }
  if (Error error = tell_perf(*abi, functions, options)) {
    return error;
  }
  registration = publish(std::move(registered));
  return {};
}

Error jitdump_padding(const Function& function, std::uint64_t& padding) {
  const Abi* abi = host_abi();
  Bytes tables;
  Error error = abi == nullptr ? Error{ErrorCode::unknown_target,
                                       "this program was built for an unknown target"}
                               : write_jitdump_tables(*abi, function, tables);
  padding = tables.empty() ? 0 : align_up(function.size, 8) - function.size + tables.size();
  return error;
}

Error register_object(std::vector<std::uint8_t> object, Registration& registration) {
  registration.reset();
  if (object.empty()) {
    return {ErrorCode::bad_option, "the object is empty"};
  }
  auto registered = std::make_unique<RegisteredObject>();
  registered->object = std::move(object);
  registration = publish(std::move(registered));
  return {};
}

Error share_interface(const SharedInterface& shared) {
  if ((shared.descriptor == nullptr) != (shared.register_code == nullptr) ||
      (shared.lock == nullptr) != (shared.unlock == nullptr)) {
    return {ErrorCode::bad_option,
            "a descriptor needs its registration function, and a lock its unlock"};
  }
  if (shared.descriptor != nullptr &&
      static_cast<const JitDescriptor*>(shared.descriptor)->version != JitDescriptor{}.version) {
    return {ErrorCode::unsupported, "the descriptor's version is not 1"};
  }
  const std::lock_guard list_lock(list_mutex);
  const std::lock_guard change_lock(change_mutex);
  if (registry.registered != 0) {
    return {ErrorCode::busy, "the interface cannot change while objects are registered"};
  }
  registry.shared = shared;
  return {};
}

} // namespace jitrig::emit
