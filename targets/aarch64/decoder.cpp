// Effects come from the encoding itself, and only the text from Capstone: version 4 knows neither
// pointer authentication, nor the atomics, nor SVE, and A64's fields are regular enough to read.
// The groups and their names follow the "A64 instruction set encoding" chapter of the Arm ARM.

#include "targets/aarch64/family.hpp"
#include "targets/capstone.hpp"
#include "targets/instruction_builder.hpp"

namespace jitrig::aarch64 {
namespace {

using Place = InstructionBuilder::Place;

/// The constant of a logical instruction: a rotated run of ones, repeated.
std::uint64_t logical_immediate(unsigned n, unsigned rotation, unsigned ones) {
  unsigned width = 64;
  for (const unsigned marker = n << 6U | (~ones & 63U); width > 1 && (marker & width) == 0;) {
    width /= 2;
  }
  const std::uint64_t run = low_bits(ones % width + 1);
  rotation %= width;
  std::uint64_t value = (run >> rotation | run << ((width - rotation) % width)) & low_bits(width);
  for (; width < 64; width *= 2) {
    value |= value << width;
  }
  return value;
}

class A64Analysis : InstructionBuilder {
public:
  A64Analysis(const Abi& abi, std::uint32_t word, Address address)
      : abi_(abi), word_(word), address_(address) {}

  Instruction run() {
    instruction.size = 4;
    if (is(0x1c000000, 0x10000000)) {
      data_immediate();
    } else if (is(0x1c000000, 0x14000000)) {
      branch_or_system();
    } else if (is(0x0a000000, 0x08000000)) {
      load_or_store();
    } else if (is(0x0e000000, 0x0a000000)) {
      data_register();
    } else if (is(0x0e000000, 0x0e000000)) {
      floating_or_simd();
    } else if (is(0x1e000000, 0x04000000)) {
      scalable_vector();
    } else if (is(0xffff0000, 0)) {
      transfer(Flow::trap); // udf
    } else {
      instruction.effects_known = false;
    }
    return std::move(instruction);
  }

private:
  void data_immediate() {
    const unsigned group = field(23, 3);
    if (group < 2) { // adr and adrp
      const auto distance =
          static_cast<Address>(sign_extend(field(5, 19) << 2U | field(29, 2), 21));
      set_constant(x(0),
                   wide() ? (address_ & ~low_bits(12)) + (distance << 12U) : address_ + distance);
    } else if (group == 2) { // add and sub
      const std::int64_t value = std::int64_t{field(10, 12)} << (bit(22) ? 12 : 0);
      const Slot to = bit(29) ? x(0) : x_or_sp(0);
      wide() ? add_constant(to, x_or_sp(5), bit(30) ? -value : value) : compute(to);
    } else if (group == 4) {
      logical_with_immediate();
    } else if (group == 5) {
      move_wide();
    } else {
      compute(group == 3 ? x_or_sp(0) : x(0));
    }
  }

  void logical_with_immediate() {
    const unsigned operation = field(29, 2);
    const Slot to = operation == 3 ? x(0) : x_or_sp(0);
    const std::uint64_t value =
        logical_immediate(field(22, 1), field(16, 6), field(10, 6)) & width_mask();
    if (x(5) == no_slot) {
      set_constant(to, operation == 1 || operation == 2 ? value : 0);
    } else if (operation == 1) { // orr
      set_bits(to, x(5), width_mask(), value);
    } else if (operation == 2) { // eor
      compute(to);
    } else {
      set_bits(to, x(5), value, 0);
    }
  }

  void move_wide() {
    const unsigned shift = field(21, 2) * 16;
    const std::uint64_t value = std::uint64_t{field(5, 16)} << shift;
    if (field(29, 2) == 3) { // movk
      set_bits(x(0), x(0), ~(low_bits(16) << shift) & width_mask(), value);
    } else {
      set_constant(x(0), (bit(30) ? value : ~value) & width_mask());
    }
  }

  void data_register() {
    if (is(0x1f000000, 0x0b000000)) {
      add_or_subtract_registers();
    } else if (is(0x7fe0ffe0, 0x2a0003e0) && x(16) == no_slot) { // mov from the zero register
      set_constant(x(0), 0);
    } else if (is(0xffe0ffe0, 0xaa0003e0)) { // mov
      copy(x(0), x(16));
    } else if (is(0xffff8000, 0xdac10000)) { // pacia, autia, xpaci and their kin
      const bool strips = bit(14);
      x(0) == lr && !strips ? toggle_signature() : opaque(x(0));
    } else if (is(0x1fe00000, 0x1a400000) || (is(0x1fe00000, 0x1a000000) && field(10, 6) != 0)) {
      // ccmp, rmif and setf write only the flags.
    } else if (is(0xffe0fc00, 0x9ac01000)) { // irg
      opaque(x_or_sp(0));
    } else {
      const bool reads_flags = is(0x1f600000, 0x1a000000);
      reads_flags ? opaque(x(0)) : compute(x(0));
    }
  }

  void add_or_subtract_registers() {
    const bool extended = bit(21);
    const Slot to = extended && !bit(29) ? x_or_sp(0) : x(0);
    const Slot from = extended ? x_or_sp(5) : x(5);
    const bool plain = extended ? field(10, 5) == 0x18 : field(10, 6) == 0;
    if (wide() && plain && from != no_slot && x(16) != no_slot) {
      add_or_subtract(bit(30), to, from, x(16));
    } else {
      compute(to);
    }
  }

  void branch_or_system() {
    if (is(0x7c000000, 0x14000000)) { // b and bl
      transfer(Flow::jump, relative(0, 26));
      if (bit(31)) {
        link();
      }
    } else if (is(0x7c000000, 0x34000000) || is(0xff000000, 0x54000000)) { // cbz, tbz and b.cond
      transfer(Flow::jump, relative(5, bit(25) ? 14 : 19));
      instruction.conditional = bit(29) || field(1, 3) != 7;
    } else if (is(0xfe000000, 0xd6000000)) {
      branch_to_register();
    } else if (is(0xffe0001f, 0xd4000001)) { // svc
      transfer(Flow::system_call);
      opaque(0);
    } else if (is(0xff000000, 0xd4000000)) { // brk, hlt and the calls to higher levels
      transfer(Flow::trap);
    } else if (is(0xffc00000, 0xd5000000)) {
      system();
    } else {
      instruction.effects_known = false;
    }
  }

  void branch_to_register() {
    const unsigned operation = field(21, 3);
    transfer(operation == 2 ? Flow::ret : Flow::jump);
    if (operation == 1) {
      link();
    }
  }

  void system() {
    if (is(0xffffff1f, 0xd503231f)) { // paciasp, autiasp, and the forms with key B or no modifier
      toggle_signature();
      instruction.signing = field(5, 1) == 0   ? Signing::other_modifier
                            : field(6, 1) != 0 ? Signing::second_key
                                               : Signing::first_key;
    } else if (word_ == 0xd50320ff) { // xpaclri
      opaque(lr);
    } else if (is(0xffffff3f, 0xd503211f)) { // pacia1716 and its kin
      opaque(17);
    } else if (word_ == 0xd503251f) { // chkfeat
      opaque(16);
    } else if (is(0xffffff60, 0xd50b7420) || is(0xffffffe0, 0xd50b7480)) { // dc zva and dc gzva
      store(no_slot, 0, {});
    } else if (is(0xfffff0ff, 0xd503407f)) { // smstart and smstop clear every vector.
      instruction.effects_known = false;
    } else if (bit(21)) { // mrs and sysl
      opaque(x(0));
    }
  }

  void load_or_store() {
    if (is(0x3a000000, 0x28000000)) {
      pair();
    } else if (is(0x3a000000, 0x38000000)) {
      single();
    } else if (is(0x3b000000, 0x18000000)) { // A literal, or prfm.
      opaque(!bit(26) && field(30, 2) == 3 ? no_slot : data(0));
    } else if (is(0x3f000000, 0x08000000)) {
      exclusive_or_ordered();
    } else if (is(0xbe000000, 0x0c000000)) {
      structures();
    } else if (is(0x3f200c00, 0x19000000)) { // ldapur and stlur
      move_data({x_or_sp(5), sign_extend(field(12, 9), 9)});
    } else {
      instruction.effects_known = false; // Memory tags, and the copy and set instructions.
    }
  }

  void pair() {
    const unsigned form = field(30, 2);
    const bool sign_extends = !bit(26) && form == 1; // ldpsw; as a store, stgp
    if (sign_extends && !bit(22)) {
      instruction.effects_known = false;
      return;
    }
    const unsigned size = 4U << (bit(26) ? form : form / 2);
    const Place place = indexed(sign_extend(field(15, 7), 7) * size, field(23, 2));
    move_register(data(0), size, place, bit(22), sign_extends);
    move_register(data(10), size, place.plus(size), bit(22), sign_extends);
  }

  void single() {
    const unsigned form = field(10, 2);
    if (bit(24)) {
      move_data({x_or_sp(5), std::int64_t{field(10, 12)} * access_size()});
    } else if (!bit(21)) {
      move_data(indexed(sign_extend(field(12, 9), 9), form));
    } else if (form == 2) {
      const bool plain = field(13, 2) == 3 && (!bit(12) || access_size() == 1);
      move_data(plain ? Place{x_or_sp(5), 0, x(16)} : Place{});
    } else if (form == 0) { // The atomics, and ldapr.
      if (field(12, 4) != 0xc) {
        store(field(12, 4) == 8 ? x(16) : no_slot, 1U << field(30, 2), {x_or_sp(5)}); // swp
      }
      load(x(0), 1U << field(30, 2), {x_or_sp(5)});
    } else { // ldraa and ldrab
      opaque(x(0));
      opaque(bit(11) ? x_or_sp(5) : no_slot);
    }
  }

  void exclusive_or_ordered() {
    const Place place{x_or_sp(5)};
    const unsigned size = 1U << field(30, 2);
    const bool paired = bit(21) && !bit(23);
    if (bit(21) && (bit(23) || !bit(31))) { // cas and casp
      opaque(x(16));
      opaque(paired ? integer(field(16, 5) + 1) : no_slot);
      store(no_slot, paired ? size * 8 : size, place);
    } else if (bit(22)) {
      load(x(0), size, place);
      load(paired ? x(10) : no_slot, size, place.plus(size));
    } else if (bit(23)) {
      store(x(0), size, place);
    } else { // An exclusive store may fail.
      store(no_slot, paired ? size * 2 : size, place);
      opaque(x(16));
    }
  }

  /// ld1 to ld4 and st1 to st4, of whole registers or of one lane.
  void structures() {
    constexpr std::array<unsigned, 16> whole_counts{4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    const bool lane = bit(24);
    const unsigned count =
        lane ? field(13, 1) * 2 + field(21, 1) + 1 : whole_counts.at(field(12, 4));
    const unsigned scale = field(14, 2);
    const bool doubleword = scale == 2 && bit(10);
    const unsigned lane_size = 1U << (scale == 3 ? field(10, 2) : scale + (doubleword ? 1 : 0));
    const unsigned size = count * (lane ? lane_size : 8U << field(30, 1));
    const Slot base = x_or_sp(5);
    if (bit(23)) {
      x(16) == no_slot ? add_constant(base, base, size) : add_or_subtract(false, base, base, x(16));
    }
    if (!bit(22)) {
      store(no_slot, size, {base});
      return;
    }
    for (unsigned i = 0; i < count; ++i) {
      opaque(vector(field(0, 5) + i));
    }
  }

  /// `form` is 1 for post-indexed and 3 for pre-indexed.
  Place indexed(std::int64_t offset, unsigned form) {
    if (form % 2 == 1) {
      add_constant(x_or_sp(5), x_or_sp(5), offset);
    }
    return {x_or_sp(5), form == 1 ? 0 : offset};
  }

  unsigned access_size() const { return bit(26) && bit(23) ? 16 : 1U << field(30, 2); }

  void move_data(Place place) {
    const bool sign_extends = !bit(26) && bit(23);
    if (!sign_extends || access_size() != 8) { // Otherwise prfm.
      move_register(data(0), access_size(), place, bit(22) || sign_extends, sign_extends);
    }
  }

  /// Of a 16-byte vector, only the low half is a listed register.
  void move_register(Slot reg, unsigned size, Place place, bool loads, bool sign_extends) {
    const bool halves = size == 16 && reg != no_slot;
    const unsigned low = halves && abi_.byte_order == ByteOrder::big ? 8 : 0;
    if (loads) {
      sign_extends ? opaque(reg) : load(reg, halves ? 8 : size, place.plus(low));
      return;
    }
    store(reg, halves ? 8 : size, place.plus(low));
    if (halves) {
      store(no_slot, 8, place.plus(8 - low));
    }
  }

  void floating_or_simd() {
    if (is(0xfffffc00, 0x1e604000)) { // fmov d, d
      copy(v(0), v(5));
    } else if (is(0xbfe0fc00, 0x0ea01c00) && field(5, 5) == field(16, 5)) { // mov v, v
      copy(v(0), v(5));
    } else if (is(0xfffffc00, 0x9e660000) ||
               is(0xfffffc00, 0x4e083c00)) { // fmov x, d; mov x, v.d[0]
      copy(x(0), v(5));
    } else if (is(0xfffffc00, 0x9e670000)) { // fmov d, x
      copy(v(0), x(5));
    } else if (is(0x5f000000, 0x1e000000) && (!bit(21) || field(10, 6) == 0)) { // Conversions
      const unsigned operation = field(16, 3);
      opaque(operation == 2 || operation == 3 || operation == 7 ? v(0) : x(0));
    } else if (is(0xbfe0ec00, 0x0e002c00)) { // smov and umov
      opaque(x(0));
    } else if (!is(0x5f203c00, 0x1e202000) && !is(0x5f200c00, 0x1e200400)) { // fcmp and fccmp
      opaque(v(0));
    }
  }

  /// Only what a prologue needs.
  void scalable_vector() {
    if (is(0xffa0f800, 0x04205000)) { // addvl and addpl
      compute(x_or_sp(0));
    } else if (is(0xfffff800, 0x04bf5000) || is(0xff20f800, 0x0420e000)) { // rdvl, cntd and incd
      compute(x(0));
    } else {
      instruction.effects_known = false;
    }
  }

  void link() {
    instruction.flow = Flow::call;
    set_constant(lr, address_ + 4);
  }

  void toggle_signature() {
    instruction.toggles_signature = true;
    copy(lr, lr);
  }

  bool is(std::uint32_t mask, std::uint32_t pattern) const { return (word_ & mask) == pattern; }
  unsigned field(unsigned first, unsigned count) const {
    return static_cast<unsigned>(bit_field(word_, first, count));
  }
  bool bit(unsigned place) const { return field(place, 1) != 0; }
  bool wide() const { return bit(31); }
  std::uint64_t width_mask() const { return low_bits(wide() ? 64 : 32); }
  Address relative(unsigned first, unsigned count) const {
    return address_ + static_cast<Address>(sign_extend(field(first, count), count) * 4);
  }

  static Slot integer(unsigned reg) { return reg >= sp ? no_slot : static_cast<Slot>(reg); }
  Slot vector(unsigned reg) const { return abi_.slot_of(v0 + reg % 32); }
  // The register whose number starts at bit `first`.
  Slot x(unsigned first) const { return integer(field(first, 5)); }
  Slot x_or_sp(unsigned first) const { return static_cast<Slot>(field(first, 5)); }
  Slot v(unsigned first) const { return vector(field(first, 5)); }
  Slot data(unsigned first) const { return bit(26) ? v(first) : x(first); }

  const Abi& abi_;
  std::uint32_t word_;
  Address address_;
};

class A64Decoder final : public Decoder {
public:
  explicit A64Decoder(const Abi& abi) : abi_(abi) {}

  std::optional<Instruction> decode(ByteView code, Address address) override {
    if (code.size() < 4) {
      return std::nullopt;
    }
    const auto word = static_cast<std::uint32_t>(load_unsigned(code.first(4), ByteOrder::little));
    return A64Analysis(abi_, word, address).run();
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    std::optional<std::string> text = capstone_.text(code, address);
    // Capstone 4 has only numbers for the two hints that matter most to a frame.
    if (text == "hint #0x19") {
      return "paciasp";
    }
    return text == "hint #0x1d" ? "autiasp" : text;
  }

private:
  const Abi& abi_;
  Capstone capstone_{CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN};
};

} // namespace

std::unique_ptr<Decoder> make_decoder(const Abi& abi) { return std::make_unique<A64Decoder>(abi); }

} // namespace jitrig::aarch64
