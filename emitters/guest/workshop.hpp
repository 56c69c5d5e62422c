#pragma once

// What the parts of `build_guest` share. Code is generated over and over, until the addresses that
// it refers to stop changing.

#include "emitters/guest/data_section.hpp"
#include "emitters/guest/guest.hpp"

#include <deque>

namespace jitrig::guest {

constexpr Address data_base = 0x01000000;
constexpr Address text_base = 0x10000000;
/// Where JIT code goes: near enough to the host's for every target's direct call.
constexpr AddressRange code_arena{0x10080000, 0x10800000};
constexpr AddressRange managed_heap{code_arena.end, code_arena.end + 0x100000};
/// The largest page that any target's emulator uses.
constexpr std::uint64_t guest_page_size = 0x4000;
constexpr std::size_t fiber_memory_size = 0x40000;
constexpr std::string_view host_file = "guest.c";

/// A run of code that is placed as a whole: one function, or all that a compiler made of a text.
struct Unit {
  struct Output {
    Bytes image{};
    std::vector<BuiltFunction> functions{};
  };

  std::string name{};
  Role role = Role::jit;
  const Function* source = nullptr; ///< Null for what the guest brings itself.
  std::function<Output(Address origin)> generate{};
  std::uint64_t alignment = 16;

  Address origin = 0;
  std::uint64_t reserved = 0; ///< Never shrinks, so that the layout settles.
  Output output{};
  Address image_address = 0; ///< Of the copy in the guest's data.
};

/// A debug object, and the code that goes with it.
struct Bundle {
  Object object{};
  std::vector<Unit*> units{};
  const Unit* descriptors = nullptr; ///< Also among `units`.
  BuiltObject built{};
  /// For each other channel than GDB's, two words: where what it is given lies, and its size.
  std::map<Channel, Address> publications{};
  Bytes given_frame_table{};
};

class Workshop {
public:
  Workshop(const Program& description, const Target& for_target)
      : program(description), target(for_target), abi(target.abi), data(abi, data_base) {}

  const Program& program;
  const Target& target;
  const Abi& abi;
  DataSection data;
  std::deque<Unit> units;
  std::deque<Bundle> bundles;
  /// The text of each line of each file.
  std::map<std::string, std::map<std::uint32_t, std::string>, std::less<>> sources;
  bool uses_signals = false;
  /// A word for the parked frame's stack pointer, and then a second stack. Zero if there is none.
  Address fiber_memory = 0;
  std::optional<RuntimeMemory> runtime;
  std::optional<Thrower> thrower;
  /// Set by whatever makes another round necessary.
  bool unsettled = false;

  /// Throws when the name is taken.
  Unit& add_unit(Unit unit);
  Unit* find_unit(std::string_view name);
  Bundle& add_bundle(Object object);
  Bundle* find_bundle(std::string_view name);

  /// Promises a function, so that code may refer to it before it has an address.
  void declare(const std::string& name);
  bool is_declared(std::string_view name) const { return symbols_.contains(name); }
  void define(const std::string& name, Address address);
  /// With the mode bit. Throws `std::invalid_argument` for an undeclared name.
  Address address_of(std::string_view name) const;
  const SymbolTable& symbols() const { return symbols_; }

  /// A place within a function. Unlike a function it needs no declaration, and has no symbol.
  void set_mark(const std::string& name, Address address);
  Address mark(const std::string& name) const;

  const Target& target_of(const Function& function) const {
    return function.instruction_set != nullptr ? *function.instruction_set : target;
  }

private:
  Address placeholder() const { return code_arena.begin | abi.mode_bits; }

  SymbolTable symbols_;
  SymbolTable marks_;
  std::map<std::string, Unit*, std::less<>> units_by_name_;
  std::map<std::string, Bundle*, std::less<>> bundles_by_name_;
};

// The steps of `build_guest`, in order.

/// Adds a unit for each of the program's functions, and one for `interpreter`.
void add_program_functions(Workshop& shop);
void add_bundles(Workshop& shop);
void add_host_functions(Workshop& shop);
void add_main(Workshop& shop);
void lay_out_code(Workshop& shop);
/// Links compiled code and writes the debug objects; both go into the data.
void finish_bundles(Workshop& shop);
Bytes write_executable(Workshop& shop);

/// What the debug information is to say of a unit's functions: the truth, after any `edit`.
std::vector<emit::Function> described_functions(const Unit& unit);

} // namespace jitrig::guest
