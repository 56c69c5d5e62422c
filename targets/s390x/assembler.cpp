#include "targets/s390x/family.hpp"

#include <algorithm>
#include <stdexcept>

namespace jitrig::s390x {

namespace {

using Event = FrameEvent::Kind;

// Instructions with a 20-bit displacement, by their first and last bytes.
constexpr unsigned lg = 0xe304;
constexpr unsigned stg = 0xe324;
constexpr unsigned sty = 0xe350;
constexpr unsigned lay = 0xe371;
constexpr unsigned lmg = 0xeb04;
constexpr unsigned stmg = 0xeb24;
constexpr unsigned ldy = 0xed65;
constexpr unsigned stdy = 0xed67;

std::int64_t halfwords(Address from, Address to, unsigned bits) {
  const auto distance = static_cast<std::int64_t>(to - from);
  if (distance % 2 != 0 || !fits_signed(distance / 2, bits)) {
    throw std::invalid_argument("an s390x branch cannot reach its target");
  }
  return distance / 2;
}

template <unsigned Bits>
void patch_relative(const Abi& abi, std::span<std::uint8_t> code, Address from, Address to) {
  store_unsigned(code.subspan(2, Bits / 8), static_cast<std::uint64_t>(halfwords(from, to, Bits)),
                 abi.byte_order);
}

unsigned floating_number(DwarfRegister reg) { return floating_order.at(reg - first_floating); }

/// General registers go in the caller's save area. A frame, from the top: floating-point saves,
/// locals, the callees' save area.
class ZAssembler final : public Assembler {
public:
  using Assembler::Assembler;

  const RegisterRoles& roles() const override {
    static const RegisterRoles roles = [] {
      RegisterRoles made{.scratch = {r2, 3, 4}, .integer_saves = {13, 12, 10, 9, 8, 7, 6}};
      for (unsigned n = 8; n < 16; ++n) {
        made.floating_saves.push_back(floating(n));
      }
      return made;
    }();
    return roles;
  }

  void prologue(const FrameRequest& request) override {
    lay_out(request);
    if (lowest_ <= highest_) {
      access(stmg, lowest_, sp, slot(lowest_), highest_);
      for (DwarfRegister reg = lowest_; reg <= highest_; ++reg) {
        frame_event(Event::offset, reg, slot(reg) - save_area_size);
      }
    }
    if (size_ == 0) {
      return;
    }
    if (has_frame_pointer_) {
      move(r1, sp);
    }
    add_immediate(sp, -size_);
    frame_event(Event::def_cfa_offset, 0, save_area_size + size_);
    if (has_frame_pointer_) {
      store_word(r1, {sp, 0});
      move(fp, sp);
      frame_event(Event::def_cfa_register, fp);
    }
    std::int64_t below = 0;
    for (const DwarfRegister reg : floating_saves_) {
      below += 8;
      access(stdy, floating_number(reg), sp, size_ - below);
      frame_event(Event::offset, reg, -save_area_size - below);
    }
  }

  void grow_frame(std::int32_t bytes) override {
    grown_ += bytes;
    if (has_frame_pointer_) {
      load_word(r1, {sp, 0});
      add_immediate(sp, -std::int64_t{bytes});
      store_word(r1, {sp, 0});
    } else {
      add_immediate(sp, -std::int64_t{bytes});
      frame_event(Event::def_cfa_offset, 0, save_area_size + size_ + grown_);
      // GDB takes an r15 without a rule to be unchanged, rather than deriving it from the CFA.
      if (highest_ != sp) {
        frame_event(Event::val_offset, sp, -save_area_size);
      }
    }
  }

  void allocate(DwarfRegister bytes) override {
    if (!has_frame_pointer_) {
      throw std::invalid_argument("run-time allocation needs a frame pointer");
    }
    load_word(r1, {sp, 0});
    put_rre(0xb909, sp, bytes); // sgr
    store_word(r1, {sp, 0});
  }

  MemoryOperand locals() const override {
    return {frame_base(), static_cast<std::int32_t>(frame_bottom() + save_area_size)};
  }

  void nop() override { put_rr(0x07, 0, 7); }

  void load_constant(DwarfRegister to, std::uint64_t value) override {
    const auto number = static_cast<std::int64_t>(value);
    if (fits_signed(number, 16)) {
      put_ri(0xa79, to, number); // lghi
    } else if (fits_signed(number, 32)) {
      put_ril(0xc01, to, number); // lgfi
    } else {
      put_ril(0xc0e, to, number >> 32); // llihf
      put_ril(0xc0d, to, number);       // oilf
    }
  }

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, patch_relative<32>);
    put_ril(0xc00, to, 0); // larl
  }

  void add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) override {
    access(lay, to, from, value);
  }
  void add(DwarfRegister to, DwarfRegister addend) override { put_rre(0xb908, to, addend); }
  void load_word(DwarfRegister to, MemoryOperand from) override {
    access(lg, to, from.base, from.offset);
  }
  void store_word(DwarfRegister from, MemoryOperand to) override {
    access(stg, from, to.base, to.offset);
  }
  void store_32_bits(DwarfRegister from, MemoryOperand to) override {
    access(sty, from, to.base, to.offset);
  }
  void load_floating(DwarfRegister to, MemoryOperand from) override {
    access(ldy, floating_number(to), from.base, from.offset);
  }

  void branch(Label to) override {
    refer_to(to, patch_relative<32>);
    put_ril(0xc04, always, 0); // jg
  }
  void branch_if_zero(DwarfRegister value, Label to) override { test_and_branch(value, 8, to); }
  void branch_unless_zero(DwarfRegister value, Label to) override { test_and_branch(value, 7, to); }
  void call(Address callee) override {
    put_ril(0xc05, link, halfwords(here(), callee, 32)); // brasl
  }
  void call_register(DwarfRegister callee) override { put_rr(0x0d, link, callee); } // basr
  void jump(Address to) override { put_ril(0xc04, always, halfwords(here(), to, 32)); }
  void jump_register(DwarfRegister to) override { put_rr(0x07, always, to); } // br
  void read_link(DwarfRegister to) override { move(to, link); }
  void write_link(DwarfRegister from) override { move(link, from); }

  void system_call(std::uint32_t number, std::span<const std::uint64_t> constants) override {
    // The fifth argument goes in r6, which is callee-saved. The kernel leaves r0 alone.
    constexpr DwarfRegister r6 = 6;
    const bool needs_r6 = r2 + constants.size() >= r6;
    const bool needs_row = needs_r6 && lowest_ > r6;
    if (needs_r6) {
      move(r0, r6);
    }
    if (needs_row) {
      frame_event(Event::in_register, r6, r0);
    }
    DwarfRegister argument = r2;
    for (const std::uint64_t constant : constants) {
      load_constant(++argument, constant);
    }
    load_constant(r1, number);
    put_rr(0x0a, 0, 0); // svc 0
    if (needs_r6) {
      move(r6, r0);
    }
    if (needs_row) {
      frame_event(Event::restore, r6);
    }
  }

  void illegal_instruction() override { put_rr(0, 0, 0); }

private:
  static std::int64_t slot(DwarfRegister reg) { return 8 * std::int64_t{reg}; }
  DwarfRegister frame_base() const { return has_frame_pointer_ ? fp : sp; }
  /// Where the prologue left the stack pointer, from `frame_base`.
  std::int64_t frame_bottom() const { return has_frame_pointer_ ? 0 : grown_; }

  void lay_out(const FrameRequest& request) {
    has_frame_pointer_ = request.frame_pointer;
    std::vector<DwarfRegister> general;
    for (const DwarfRegister reg : request.saves) {
      (reg < first_floating ? general : floating_saves_).push_back(reg);
    }
    const std::uint64_t contents = align_up(request.locals, 8) + 8 * floating_saves_.size();
    const bool linked = request.calls || has_frame_pointer_;
    if (linked) {
      general.push_back(has_frame_pointer_ ? fp : link);
    }
    if (linked || contents != 0) {
      general.push_back(sp);
      size_ = save_area_size + static_cast<std::int64_t>(contents);
    }
    if (!general.empty()) {
      lowest_ = std::ranges::min(general);
      highest_ = std::ranges::max(general);
    }
  }

  void leave(std::optional<Address> callee) override {
    const std::int64_t top = frame_bottom() + size_;
    std::int64_t below = 0;
    for (const DwarfRegister reg : floating_saves_) {
      below += 8;
      access(ldy, floating_number(reg), frame_base(), top - below);
      frame_event(Event::restore, reg);
    }
    if (lowest_ <= highest_) {
      access(lmg, lowest_, frame_base(), top + slot(lowest_), highest_);
      for (DwarfRegister reg = lowest_; reg <= highest_; ++reg) {
        frame_event(Event::restore, reg);
      }
    }
    if (highest_ == sp || top != 0) {
      if (highest_ != sp) {
        add_immediate(sp, top);
      }
      frame_event(Event::def_cfa, sp, save_area_size);
    }
    if (callee) {
      jump(*callee);
    } else {
      jump_register(link);
    }
  }

  void put_rr(unsigned opcode, unsigned first, unsigned second) {
    emit(opcode << 8U | first << 4U | second, 2, ByteOrder::big);
  }
  void put_rre(unsigned opcode, unsigned first, unsigned second) {
    emit(opcode << 16U | first << 4U | second, 4, ByteOrder::big);
  }
  /// The register splits a three-digit opcode.
  void put_immediate(unsigned opcode, unsigned reg, std::int64_t value, unsigned bits) {
    const std::uint64_t head = (opcode >> 4U) << 8U | reg << 4U | (opcode & 15U);
    emit(head << bits | (static_cast<std::uint64_t>(value) & low_bits(bits)), 2 + bits / 8,
         ByteOrder::big);
  }
  void put_ri(unsigned opcode, unsigned reg, std::int64_t value) {
    put_immediate(opcode, reg, value, 16);
  }
  void put_ril(unsigned opcode, unsigned reg, std::int64_t value) {
    put_immediate(opcode, reg, value, 32);
  }

  void move(DwarfRegister to, DwarfRegister from) { put_rre(0xb904, to, from); } // lgr

  void add_immediate(DwarfRegister to, std::int64_t value) {
    if (fits_signed(value, 16)) {
      put_ri(0xa7b, to, value); // aghi
    } else if (fits_signed(value, 32)) {
      put_ril(0xc28, to, value); // agfi
    } else {
      throw std::invalid_argument("s390x cannot encode this offset");
    }
  }

  /// `last` ends the range of an lmg or stmg.
  void access(unsigned opcode, unsigned reg, DwarfRegister base, std::int64_t offset,
              unsigned last = 0) {
    if (base == r0) {
      throw std::invalid_argument("s390x cannot address memory from r0");
    }
    if (!fits_signed(offset, 20)) {
      move(r1, base);
      add_immediate(r1, offset);
      base = r1;
      offset = 0;
    }
    const auto bits = static_cast<std::uint64_t>(offset);
    const std::uint64_t head = (opcode & 0xff00U) << 4U | reg << 8U | last << 4U | base;
    emit(head << 28U | bit_field(bits, 0, 12) << 16U | bit_field(bits, 12, 8) << 8U |
             (opcode & 0xffU),
         6, ByteOrder::big);
  }

  void test_and_branch(DwarfRegister value, unsigned condition, Label to) {
    put_rre(0xb902, value, value); // ltgr
    refer_to(to, patch_relative<16>);
    put_ri(0xa74, condition, 0); // brc
  }

  // The range of the stmg; empty at first.
  DwarfRegister lowest_ = sp;
  DwarfRegister highest_ = r0;
  std::vector<DwarfRegister> floating_saves_;
  std::int64_t size_ = 0;
  std::int64_t grown_ = 0;
  bool has_frame_pointer_ = false;
};

} // namespace

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return std::make_unique<ZAssembler>(abi, origin);
}

} // namespace jitrig::s390x
