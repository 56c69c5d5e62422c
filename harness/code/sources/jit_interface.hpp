#pragma once

// Follows the GDB JIT interface as a debugger does, and checks that the program keeps to it.

#include "harness/code/sources/source.hpp"

#include <set>
#include <unordered_map>

namespace jitrig {

/// Far above any JIT's needs; a longer list is taken to be damaged.
constexpr std::size_t max_list_length = 4'000'000;
constexpr std::uint64_t max_registered_object_size = std::uint64_t{1} << 28U;

/// How far a program has come with the interface. It explains why nothing was registered.
enum class InterfaceUse : std::uint8_t {
  absent,
  incomplete, ///< A file has one of the two symbols.
  present,
  notified,
  registered,
  registered_elf,
};

class JitInterface final : public CodeSource {
public:
  struct Listener : SourceListener {
    /// The bytes are no object that can be read.
    std::function<void(ByteView bytes)> on_refused{};
    std::function<void(InterfaceUse use, std::string detail)> on_use{};
  };

  /// Registered objects come and go in `code`.
  JitInterface(const Abi& abi, CodeMap& code, Listener listener)
      : abi_(abi), code_(code), listener_(std::move(listener)) {}

  std::vector<Address> on_file_loaded(const CodeUnit& file) override;
  void on_file_unloaded(const CodeUnit& file) override;
  void on_hook(Address hook, Machine& memory) override;
  /// Walks the whole of each list, as a debugger that attaches now would.
  void audit(Memory& memory) override;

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
    std::shared_ptr<CodeUnit> unit{};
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
  void note_use(InterfaceUse use);
  std::string name_of(Address entry) const;
  void add_finding(std::string code, std::string function, std::string message);

  const Abi& abi_;
  CodeMap& code_;
  Listener listener_;
  InterfaceUse use_ = InterfaceUse::absent;
  std::vector<Hook> hooks_;
  std::set<Address> descriptors_;
  std::unordered_map<Address, Known> entries_;
  std::size_t notifications_ = 0;
  std::size_t registrations_ = 0;
  std::size_t next_audit_ = 0;
  std::set<std::pair<std::string, std::string>> reported_;
};

} // namespace jitrig
