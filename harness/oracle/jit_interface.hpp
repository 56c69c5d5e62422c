#pragma once

// Follows the GDB JIT interface as a debugger does, and checks that the program keeps to it.

#include "harness/oracle/code_map.hpp"
#include "harness/report/result.hpp"

#include <set>
#include <unordered_map>

namespace jitrig {

/// Far above any JIT's needs; a longer list is taken to be damaged.
constexpr std::size_t max_list_length = 4'000'000;
constexpr std::uint64_t max_registered_object_size = std::uint64_t{1} << 28U;

/// One notification of a new entry.
struct Registration {
  std::size_t number = 0; ///< From 1.
  ByteView bytes{};
  std::shared_ptr<Module> module{}; ///< Null when the bytes are no object that can be read.
};

class JitInterface {
public:
  /// Registered objects come and go in `code`.
  JitInterface(const Abi& abi, CodeMap& code) : abi_(abi), code_(code) {}

  /// Looks for the descriptor and the registration function. Returns the addresses at which
  /// `notify` must be called.
  std::vector<Address> add_program_file(const ObjectFile& file, const std::string& name);
  /// The file that was mapped at `range` is gone.
  void remove_program_file(AddressRange range);
  bool is_hook(Address address) const {
    for (const Hook& hook : hooks_) {
      if (hook.address == address) {
        return true;
      }
    }
    return false;
  }
  void notify(Address hook, Memory& memory);
  /// Walks the whole of each list, as a debugger that attaches now would.
  void audit(Memory& memory);
  /// The module's code is about to run, so it has been written and its rows can be held to it.
  void code_is_ready(const Module& module, Memory& memory);

  /// Adds the findings on the protocol and on the objects.
  void report(Result& result) const;
  /// Why no object was registered; empty when one was.
  std::string why_nothing_registered() const;

  std::function<void(const Registration&)> on_registration{};
  /// Called just before the module leaves the code map.
  std::function<void(const Module&)> on_unregistration{};

private:
  struct Hook {
    Address address = 0;
    Address descriptor = 0;
    bool is_watched = true; ///< A debugger sees one pair in each file.
  };

  struct Descriptor {
    std::uint64_t version = 0;
    std::uint64_t action = 0;
    Address relevant = 0;
    Address first = 0;
  };

  struct Entry {
    Address next = 0;
    Address previous = 0;
    Address object = 0;
    std::uint64_t size = 0;
  };

  struct Known {
    Address descriptor = 0;
    std::size_t number = 0;
    std::string name{};
    std::shared_ptr<Module> module{};
  };

  std::optional<Descriptor> read_descriptor(Address address, Memory& memory) const;
  std::optional<Entry> read_entry(Address address, Memory& memory) const;
  bool has_news(Address descriptor, Memory& memory) const;
  void follow(Address address, Memory& memory);
  void register_entry(Address descriptor, Address address, const Entry& entry, Memory& memory);
  void forget_entry(Address address);
  void check_links(const Descriptor& descriptor, Address address, const Entry& entry,
                   Memory& memory);
  void audit_list(Address descriptor, Memory& memory);
  void lint(std::size_t number, const std::string& name, const Module& module, Memory* code);
  std::string name_of(Address entry) const;
  void add_finding(std::string code, std::string function, std::string message);

  const Abi& abi_;
  CodeMap& code_;
  std::vector<Hook> hooks_;
  std::set<Address> descriptors_;
  std::vector<std::string> incomplete_files_;
  std::unordered_map<Address, Known> entries_;
  std::unordered_map<const Module*, Address> not_yet_run_;
  std::size_t notifications_ = 0;
  std::size_t registrations_ = 0;
  std::size_t objects_ = 0;
  std::size_t next_audit_ = 0;
  std::vector<Finding> protocol_findings_;
  std::set<std::pair<std::string, std::string>> reported_;
  std::map<std::size_t, std::vector<Finding>> object_findings_;
  std::set<std::string> unchecked_;
};

} // namespace jitrig
