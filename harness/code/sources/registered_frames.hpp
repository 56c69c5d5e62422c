// Tables that a program hands to its own unwinder: through `__register_frame` and its relatives in
// libgcc and in LLVM's libunwind, and through `_U_dyn_register` in nongnu libunwind. All three go
// on reading the table where the program keeps it.
#pragma once

#include "harness/code/code_map.hpp"
#include "harness/code/sources/source.hpp"

#include <map>

namespace jitrig {

constexpr std::uint64_t max_registered_table_size = std::uint64_t{1} << 28U;

class RegisteredFrames final : public CodeSource {
public:
  RegisteredFrames(const Abi& abi, CodeMap& code, SourceListener listener)
      : abi_(abi), code_(code), listener_(std::move(listener)) {}

  std::vector<Address> on_file_loaded(const CodeUnit& file) override;
  void on_file_unloaded(const CodeUnit& file) override;
  void on_hook(Address hook, Machine& machine) override;
  void audit(Memory& /*memory*/) override {}

  /// Reports the unit's table if it is no longer as it was registered.
  void verify(const CodeUnit& unit, Memory& memory, Severity severity = Severity::object);
  /// As the process ends.
  void verify_all(Memory& memory);

private:
  /// What a function's first argument is.
  enum class Hook : std::uint8_t {
    section, ///< Entries, up to a zero word.
    section_and_bases,
    sections, ///< An array of those, up to a null.
    sections_and_bases,
    one_fde,
    dynamic_info,
    removal,
    walk, ///< The unwinder is about to read its tables.
  };
  struct Bases {
    Address text = 0;
    Address data = 0;
  };

  /// The code that one of libgcc's tables spans.
  struct Span {
    Address end = 0;
    const CodeUnit* unit = nullptr;
  };

  std::string why_unthrown(Address hook) const;
  void add_span(const CodeUnit& unit);
  Address word_at(Address address, Memory& memory) const;

  void add_section(Address key, Address first, Bases bases, Memory& memory);
  void add_fde(Address fde, Memory& memory);
  void add_dynamic_info(Address info, Memory& memory);
  CodeUnit* add_entries(Address key, AddressRange entries, Bases bases, std::string refusal,
                        Memory& memory);
  void remove(Address key, Memory& memory);
  void report(std::string code, const CodeUnit* unit, std::string message,
              Severity severity = Severity::object) const;

  const Abi& abi_;
  CodeMap& code_;
  SourceListener listener_;
  std::map<Address, Hook> hooks_;
  /// By the address that takes them back.
  std::multimap<Address, std::shared_ptr<CodeUnit>> units_;
  std::multimap<Address, Span> spans_; ///< By their start.
  std::string unthrown_;               ///< `why_unthrown` of the hook that is being served.
  std::size_t tables_ = 0;
  std::size_t functions_ = 0;
  std::size_t walks_ = 0;
};

} // namespace jitrig
