// `main`: a run of straight code for each action, and the tables that it passes to the services.

#include "emitters/guest/frame_plan.hpp"
#include "emitters/guest/host.hpp"
#include "emitters/guest/managed_writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace jitrig::guest {

namespace {

constexpr std::uint64_t register_action = 1;
constexpr std::uint64_t unregister_action = 2;
/// In the first page, which is never mapped.
constexpr Address wild_address = 0xbad;

AddressRange whole_words(const Abi& abi, Address begin, std::uint64_t size) {
  return {begin - begin % abi.address_size, align_up(begin + size, abi.address_size)};
}

std::string action_text(std::string_view verb, const std::vector<std::string>& objects) {
  return objects.size() > 3 ? fmt::format("  {} {} to {}", verb, objects.front(), objects.back())
                            : fmt::format("  {} {}", verb, fmt::join(objects, ", "));
}

/// Follows the lists and the code's whereabouts as the guest will change them, and collects what
/// `main` has to do.
class ActionPlanner {
public:
  using Part = std::function<void(Routine&)>;

  explicit ActionPlanner(Workshop& shop) : shop_(shop), data_(shop.data) {}

  std::vector<Part> plan() {
    prepare_memory();
    for (const Action& action : shop_.program.actions) {
      mark("begin");
      try {
        std::visit([this](const auto& each) { add(each); }, action);
      } catch (const std::invalid_argument& error) {
        throw ProgramError({.action = index_}, error.what());
      }
      mark("done");
      parts_.emplace_back([](Routine& routine) { routine.code().nop(); });
      ++index_;
    }
    return std::move(parts_);
  }

private:
  struct Change {
    const Bundle* bundle = nullptr;
    bool second = false;
    bool notifies = true;
  };

  void mark(std::string_view what) {
    parts_.emplace_back([name = action_mark(index_, what)](Routine& at) { at.mark(name); });
  }

  void note(std::string text) {
    parts_.emplace_back([line = std::move(text)](Routine& routine) { routine.note(line); });
  }

  void call(std::string function, Address argument) {
    parts_.emplace_back([name = std::move(function), argument](Routine& routine) {
      routine.call_with(name, argument);
    });
  }

  void store(Address address, std::uint64_t value) {
    parts_.emplace_back([address, value](Routine& routine) {
      routine.code().load_constant(routine.value(), value);
      routine.code().load_constant(routine.temporary(), address);
      routine.code().store_word(routine.value(), {routine.temporary(), 0});
    });
  }

  /// Copies one word first, because a service's first use must be short.
  void prepare_memory() {
    note("  prepare memory");
    const Address word = data_.add(Bytes(8));
    call("jit_copy", add_copy_table({{word, word + shop_.abi.address_size}}, {word}));

    std::vector<AddressRange> ranges;
    std::vector<Address> images;
    for (const MemoryBlock& block : shop_.program.memory) {
      if (!block.contents.empty()) {
        ranges.push_back(whole_words(shop_.abi, block.address, block.contents.size()));
        images.push_back(data_.add(fixed_memory_contents(shop_, ranges.back())));
      }
    }
    if (!ranges.empty()) {
      call("jit_copy", add_copy_table(ranges, images));
    }
  }

  Address add_copy_table(const std::vector<AddressRange>& to, const std::vector<Address>& from) {
    const Address table = data_.begin_table();
    for (std::size_t i = 0; i < to.size(); ++i) {
      data_.add_word(to[i].begin);
      data_.add_word(from[i]);
      data_.add_word(to[i].size());
    }
    data_.add_word(0);
    return table;
  }

  std::vector<const Bundle*> bundles(const std::vector<std::string>& names) {
    if (names.empty()) {
      throw std::invalid_argument("the action names no object");
    }
    std::vector<const Bundle*> found;
    for (const std::string& name : names) {
      found.push_back(shop_.find_bundle(name));
      if (found.back() == nullptr) {
        throw std::invalid_argument(fmt::format("there is no object '{}'", name));
      }
    }
    return found;
  }

  /// The unit whose address `unit` has: itself, unless it reuses another's.
  const Unit* home_of(const Unit* unit) {
    while (unit->source != nullptr && !unit->source->at.empty()) {
      unit = shop_.find_unit(unit->source->at);
    }
    return unit;
  }

  /// Copies in the code that is not yet in place, or with `erase` overwrites all of it.
  void copy_code(const std::vector<const Bundle*>& which, bool erase) {
    const Address table = data_.begin_table();
    for (const Bundle* bundle : which) {
      for (const Unit* unit : bundle->units) {
        const Unit*& occupant = occupants_[home_of(unit)];
        if (!erase && occupant == unit) {
          continue;
        }
        occupant = erase ? nullptr : unit;
        const auto range = [&abi = shop_.abi, unit] {
          return whole_words(abi, unit->origin, unit->output.image.size());
        };
        data_.add_word([range] { return range().begin; });
        data_.add_word([&shop = shop_, unit, erase] {
          return erase ? shop.mark(std::string(zeros_mark)) : unit->image_address;
        });
        data_.add_word([range] { return range().size(); });
      }
    }
    if (data_.here() != table) {
      data_.add_word(0);
      call("jit_copy", table);
    }
  }

  Address add_change_table(std::span<const Change> changes, std::uint64_t action) {
    const Address table = data_.begin_table();
    for (const Change& change : changes) {
      const std::string_view suffix = change.second ? second_suffix : "";
      data_.add_word(change.bundle->built.entry);
      data_.add_word(shop_.mark(std::string(descriptor_name).append(suffix)));
      data_.add_word(action);
      data_.add_word([&shop = shop_, suffix, notifies = change.notifies] {
        return notifies ? shop.address_of(std::string(register_code_name).append(suffix)) : 0;
      });
    }
    data_.add_word(0);
    return table;
  }

  /// The first change goes alone, to keep the service's first use short.
  void change_list(std::span<Change> changes, Notify notify, std::uint64_t action) {
    for (Change& change : changes) {
      change.notifies &=
          notify == Notify::each || (notify == Notify::last && &change == &changes.back());
    }
    for (const std::span<Change> part : {changes.first(1), changes.subspan(1)}) {
      if (!part.empty()) {
        call(action == register_action ? "jit_register" : "jit_unregister",
             add_change_table(part, action));
      }
    }
  }

  /// The oracle listens at the function, which need do nothing itself.
  void call_listened_function(std::string_view function, Address words, bool passes_first_word) {
    if (listened_.emplace(function).second) {
      add_idle_function(shop_, std::string(function));
    }
    parts_.emplace_back([function, words, passes_first_word](Routine& routine) {
      routine.code().load_constant(routine.value(), words);
      if (passes_first_word) {
        routine.code().load_word(routine.value(), {routine.value(), 0});
      }
      routine.call(function);
    });
  }

  void publish(Bundle& bundle, Channel channel) {
    const auto [words, is_new] = bundle.publications.try_emplace(channel);
    if (is_new) {
      words->second = data_.add(Bytes(std::size_t{2} * shop_.abi.address_size));
    }
    if (channel == Channel::register_frame) {
      with_frames_.insert(&bundle);
      call_listened_function("__register_frame", words->second, true);
    } else {
      call_listened_function(channel == Channel::jitdump ? write_jitdump_name : write_perf_map_name,
                             words->second, false);
    }
  }

  void add(const Register& action) {
    const std::vector<const Bundle*> which = bundles(action.objects);
    note(action_text("register", action.objects));
    if (action.second_descriptor &&
        !shop_.is_declared(std::string(register_code_name).append(second_suffix))) {
      add_jit_descriptor(shop_, second_suffix);
    }
    if (action.copies_code) {
      copy_code(which, false);
    }

    for (const std::string& object : action.objects) {
      if (!action.frame_table.empty()) {
        shop_.find_bundle(object)->given_frame_table = action.frame_table;
      }
      for (const Channel channel : action.through) {
        if (channel != Channel::gdb) {
          publish(*shop_.find_bundle(object), channel);
        }
      }
    }
    if (std::ranges::count(action.through, Channel::gdb) == 0) {
      return;
    }
    std::vector<Change> changes;
    for (const Bundle* bundle : which) {
      if (!registered_.emplace(bundle, action.second_descriptor).second) {
        throw std::invalid_argument(fmt::format("'{}' is already registered", bundle->built.name));
      }
      lists_.at(action.second_descriptor ? 1 : 0).push_back(bundle->built.entry);
      changes.push_back({bundle, action.second_descriptor});
    }
    const Change last = changes.back();
    changes.back().notifies = action.fault == LinkFault::none;
    change_list(changes, action.notify, register_action);
    if (action.fault != LinkFault::none) {
      break_list(lists_.at(action.second_descriptor ? 1 : 0), action.fault);
      if (action.notify != Notify::none) {
        call("jit_notify", add_change_table({&last, 1}, register_action));
      }
    }
  }

  /// `list` holds the entries with the newest, which is the head, last.
  void break_list(std::vector<Address>& list, LinkFault fault) {
    const auto field = [&](Address entry, EntryWord word) {
      return entry + Address{word} * shop_.abi.address_size;
    };
    const Address head = list.back();
    if (fault == LinkFault::cycle || fault == LinkFault::wild_pointer) {
      store(field(list.front(), entry_next), fault == LinkFault::cycle ? head : wild_address);
      return;
    }
    if (list.size() < 2) {
      throw std::invalid_argument("that fault needs another entry in the list");
    }
    const auto second = list.end() - 2;
    if (fault == LinkFault::no_back_link) {
      store(field(*second, entry_previous), 0);
      return;
    }
    const Address third = list.size() > 2 ? *(second - 1) : 0;
    store(field(head, entry_next), third);
    if (third != 0) {
      store(field(third, entry_previous), head);
    }
    list.erase(second);
  }

  void add(const Unregister& action) {
    std::vector<Change> changes;
    for (const Bundle* bundle : bundles(action.objects)) {
      const bool had_frames = with_frames_.erase(bundle) != 0;
      if (had_frames) {
        call_listened_function("__deregister_frame",
                               bundle->publications.at(Channel::register_frame), true);
      }
      const auto registration = registered_.extract(bundle);
      if (registration.empty() && had_frames) {
        continue;
      }
      if (registration.empty()) {
        throw std::invalid_argument(fmt::format("'{}' is not registered", bundle->built.name));
      }
      std::erase(lists_.at(registration.mapped() ? 1 : 0), bundle->built.entry);
      changes.push_back({bundle, registration.mapped()});
    }
    note(action_text("unregister", action.objects));
    if (!changes.empty()) {
      change_list(changes, action.notify, unregister_action);
    }
  }

  void add(const Load& action) {
    note(action_text("load", action.objects));
    parts_.emplace_back([](Routine& routine) { routine.code().nop(); }); // It may be in place.
    copy_code(bundles(action.objects), false);
  }

  void add(const Free& action) {
    note(action_text("free", action.objects));
    copy_code(bundles(action.objects), true);
  }

  /// Null for a further function of compiled code.
  const Unit* require_loaded(const std::string& function) {
    shop_.address_of(function);
    const Unit* unit = shop_.find_unit(function);
    if (unit != nullptr && unit->role == Role::jit && !occupants_.contains(home_of(unit))) {
      throw std::invalid_argument(
          fmt::format("no earlier step has registered or loaded '{}'", function));
    }
    return unit;
  }

  bool is_entered_by_jump(const std::string& function) {
    const Unit* unit = require_loaded(function);
    const Stub* stub = unit != nullptr && unit->source != nullptr
                           ? std::get_if<Stub>(&unit->source->code)
                           : nullptr;
    if (stub != nullptr && !stub->parent.empty() && stub->parent != interpreter_name) {
      throw std::invalid_argument(
          fmt::format("'{}' is a trace, which only '{}' can enter", function, stub->parent));
    }
    return stub != nullptr && !stub->parent.empty();
  }

  void add(const Call& action) {
    require_no_stack_arguments(shop_, action.function);
    const bool by_jump = is_entered_by_jump(action.function);
    const Address request = data_.begin_table();
    data_.add_word([&shop = shop_, &action] { return shop.address_of(action.function); });
    data_.add_word(static_cast<std::uint64_t>(action.argument));
    data_.add_word(by_jump ? 1 : 0);
    note(fmt::format("  interpreter({}, {})", action.function, action.argument));
    call(std::string(interpreter_name), request);
    if (action.result) {
      parts_.emplace_back([result = static_cast<std::uint64_t>(*action.result)](Routine& routine) {
        const Label right = routine.code().new_label();
        routine.code().load_constant(routine.temporary(), routine.abi().wrap(0 - result));
        routine.code().add(routine.temporary(), routine.value());
        routine.code().branch_if_zero(routine.temporary(), right);
        routine.call("wrong_result");
        routine.code().bind(right);
      });
    }
  }

  void add(const Replay& action) {
    require_loaded(action.function);
    note("  replay " + action.function);
    call(add_replay(shop_, action, index_), 0);
  }

  Workshop& shop_;
  DataSection& data_;
  std::size_t index_ = 0;
  std::vector<Part> parts_;
  std::map<const Unit*, const Unit*> occupants_; ///< By home; null once freed.
  std::map<const Bundle*, bool> registered_;     ///< Whether with the second descriptor.
  std::array<std::vector<Address>, 2> lists_;
  std::set<const Bundle*> with_frames_;
  std::set<std::string_view> listened_;
};

} // namespace

std::string action_mark(std::size_t action, std::string_view what) {
  return fmt::format("action {} {}", action, what);
}

void add_main(Workshop& shop) {
  add_host_routine(shop, "main", Role::host,
                   [parts = ActionPlanner(shop).plan()](Routine& routine) {
                     // With a frame pointer, a backtrace gets past `main` only if every callee
                     // gives it back.
                     routine.code().prologue({.calls = true, .frame_pointer = true});
                     routine.end_prologue();
                     for (const ActionPlanner::Part& part : parts) {
                       part(routine);
                     }
                     routine.note("  return");
                     routine.code().leave_and_return();
                   });
}

} // namespace jitrig::guest
