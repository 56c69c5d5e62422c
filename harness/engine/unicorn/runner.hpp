#pragma once

#include "harness/engine/unicorn/cpu.hpp"
#include "harness/engine/watch.hpp"

#include <exception>

namespace jitrig {

/// Runs Unicorn with a hook on every instruction. The common case, an instruction that has run
/// before and needs only the observer, is handled here and kept short; the rest goes to `attend`.
class UnicornRunner : public Machine {
public:
  Address pc() final { return pc_; }
  const RegisterSet& registers(SlotMask wanted) final { return cpu_.registers(wanted); }
  bool read(Address address, std::span<std::uint8_t> into) final;

  UnicornCpu& cpu() { return cpu_; }
  /// Has the next execution of the instruction at `address` go to `attend`.
  void unsettle(Address address) { settle_at_most(address, Settled::never); }

protected:
  /// When an instruction may run without `attend`. A wake point needs it only to call the observer.
  enum class Settled : std::uint8_t { never, while_observed, always };

  struct Visit {
    Address address = 0; ///< Without the mode bit.
    std::size_t size = 0;
    Address previous = 0;
    /// A further round of a `rep` prefix, or a restart after the instruction rewrote its block.
    bool is_repeat = false;
    std::optional<AddressRange> rewritten{};
  };

  struct Fault {
    uc_err error = UC_ERR_OK;
    std::optional<std::uint32_t> exception{}; ///< The CPU's own number.

    /// The hook has not seen an instruction that could not be fetched.
    bool is_fetch() const { return error == UC_ERR_FETCH_UNMAPPED || error == UC_ERR_FETCH_PROT; }
  };

  explicit UnicornRunner(const Target& target);

  /// Sees each instruction that is new, unsettled or rewritten, and the one at which the budget
  /// runs out. It calls the observer itself.
  virtual Settled attend(const Visit& visit) = 0;
  /// Whether code in the page can change without `forget_code` being called.
  virtual bool may_be_rewritten(Address page) = 0;

  /// Runs from `pc_` until `leave` or a fault, and leaves `pc_` at the instruction that did not
  /// complete. Rethrows what the observer or `attend` threw.
  std::optional<Fault> run();
  /// From `attend`: ends `run` before the instruction executes. Unicorn cannot do that in a delay
  /// slot or an IT block.
  void leave();
  /// Drops what is known of the code in `range`, translations included. It must still be mapped.
  void forget_code(AddressRange range);
  void drop_translations(Address page);
  /// Has `attend` called again after at most this many instructions.
  void set_budget(std::uint64_t instructions);
  std::uint64_t instructions_run() const { return counted_ + (granted_ - budget_); }
  Decoder& decoder() { return *decoder_; }
  std::optional<Instruction> decode(Address pc) { return decode_at(*decoder_, abi_, *this, pc); }

  const Abi& abi_;
  UnicornCpu cpu_;
  Observer* observer_ = nullptr;
  Pace pace_ = Pace::until_wake_point; ///< Never `every_instruction` without an observer.
  Address pc_ = 0;

private:
  struct Page {
    std::array<Settled, page_size> settled{};
    ByteView live{}; ///< Empty unless it may be rewritten.
    CodeSnapshot snapshot{};
  };
  struct RecentPage {
    Address address = 1;
    Page* page = nullptr;
  };

  static void on_code(uc_engine* unicorn, Address address, std::uint32_t size, void* self);
  static void on_exception(uc_engine* unicorn, std::uint32_t number, void* self);
  void visit(Address address, std::size_t size);
  void visit_slowly(Page& page, Address address, std::size_t size, Address previous);
  Page& find_page(Address address);
  void settle_at_most(Address address, Settled limit);

  std::unique_ptr<Decoder> decoder_;
  std::map<Address, Page> pages_;
  std::array<RecentPage, 1024> recent_pages_{};
  Address previous_ = 0;
  std::optional<Address> repeating_;
  std::uint64_t budget_ = 1;
  std::uint64_t granted_ = 1;
  std::uint64_t counted_ = 0;
  bool is_leaving_ = false;
  std::optional<std::uint32_t> exception_;
  std::exception_ptr thrown_;
};

} // namespace jitrig
