// The effects of PowerPC's loads and stores.

#include "targets/ppc/word.hpp"

#include <array>

namespace jitrig::ppc {

namespace {

using Place = BaseIndexEffects::Place;

struct Access {
  bool stores = false;
  bool floating = false;
  unsigned size = 0;
  bool exact = true; ///< False when it extends a sign, converts, or reverses the bytes.
};

/// Opcodes 32 to 55 come in pairs, plain and updating. The indexed forms are in the same order.
constexpr std::array<Access, 12> paired_accesses{{
    {.size = 4},                                                   // lwz
    {.size = 1},                                                   // lbz
    {.stores = true, .size = 4},                                   // stw
    {.stores = true, .size = 1},                                   // stb
    {.size = 2},                                                   // lhz
    {.size = 2, .exact = false},                                   // lha
    {.stores = true, .size = 2},                                   // sth
    {},                                                            // lmw and stmw
    {.floating = true, .size = 4, .exact = false},                 // lfs
    {.floating = true, .size = 8},                                 // lfd
    {.stores = true, .floating = true, .size = 4, .exact = false}, // stfs
    {.stores = true, .floating = true, .size = 8},                 // stfd
}};

void add_access(Word& word, Access access, Place place, bool updates = false) {
  const DwarfRegister reg = word.rt + (access.floating ? f0 : 0);
  if (access.stores) {
    word.store(access.exact ? reg : Word::other_data, access.size, place);
  } else if (access.exact) {
    word.load(reg, access.size, place);
  } else {
    word.opaque(reg);
  }
  if (updates) {
    word.load_address(word.ra, place);
  }
}

void add_multiple(Word& word, bool stores) {
  Place place{.base = word.ra, .offset = word.immediate};
  for (DwarfRegister reg = word.rt; reg < 32; ++reg, place.offset += 4) {
    stores ? word.store(reg, 4, place) : word.load(reg, 4, place);
  }
}

void load_pair(Word& word, DwarfRegister first) {
  word.opaque(first);
  word.opaque(first + 1);
}

/// Opcodes 56 to 62 keep part of their opcode in the offset's low bits.
bool decode_aligned_access(Word& word) {
  const unsigned form = word.field(0, 2);
  const Place place{.base = word.ra, .offset = word.immediate & ~3};
  switch (word.opcode) {
  case 56: // lq
    load_pair(word, word.rt);
    return true;
  case 57: // lfdp; lxsd and lxssp load AltiVec registers
    if (form == 0) {
      load_pair(word, f0 + word.rt);
    }
    return true;
  case 58: // ld, ldu, lwa
    add_access(word, {.size = 8, .exact = form != 2}, place, form == 1);
    return true;
  case 61:
    if (word.field(0, 3) == 1) { // lxv
      word.write_vsx(word.field(3, 1) != 0);
    } else if (form == 1) { // stxv
      word.store(Word::other_data, 16, {.base = word.ra, .offset = word.immediate & ~15});
    } else { // stfdp, stxsd, stxssp
      word.store(Word::other_data, form == 0 ? 16 : 32U >> form, place);
    }
    return true;
  case 62: // std, stdu, stq
    add_access(word, {.stores = true, .size = form == 2 ? 16U : 8U, .exact = form != 2}, place,
               form == 1);
    return true;
  default:
    return false;
  }
}

/// The size of an indexed store of anything but a register's low bytes, or zero.
unsigned other_store_size(unsigned extended) {
  if (is_one_of(extended, {135, 694, 909})) { // stvebx, stbcx., stxsibx
    return 1;
  }
  if (is_one_of(extended, {167, 726, 918, 941})) { // stvehx, sthcx., sthbrx, stxsihx
    return 2;
  }
  if (is_one_of(extended, {140, 150, 199, 652, 662, 983})) { // stwcx., stwbrx, stfiwx...
    return 4;
  }
  if (is_one_of(extended, {214, 660, 716})) { // stdcx., stdbrx, stxsdx
    return 8;
  }
  // stqcx., and whole vectors
  return is_one_of(extended, {182, 231, 396, 487, 908, 919, 940, 972, 1004}) ? 16 : 0;
}

bool decode_indexed_access(Word& word) {
  const unsigned extended = word.extended;
  const Place place{.base = word.ra, .index = word.rb};
  const bool updates = word.field(6, 1) != 0;
  const unsigned pair = extended / 64;
  if (extended % 32 == 23 && pair < paired_accesses.size() && paired_accesses.at(pair).size != 0) {
    add_access(word, paired_accesses.at(pair), place, updates);
  } else if (is_one_of(extended, {21, 53, 149, 181})) { // ldx, ldux, stdx, stdux
    add_access(word, {.stores = extended >= 149, .size = 8}, place, updates);
  } else if (is_one_of(extended, {341, 373})) { // lwax, lwaux
    add_access(word, {.exact = false}, place, updates);
  } else if (is_one_of(extended, {20, 52, 84, 116, 532, 534, 790})) { // reserving, byte-reversed
    word.opaque(word.rt);
  } else if (extended == 276) { // lqarx
    load_pair(word, word.rt);
  } else if (is_one_of(extended, {855, 887})) { // lfiwax, lfiwzx
    word.opaque(f0 + word.rt);
  } else if (is_one_of(extended,
                       {12, 76, 268, 269, 301, 332, 364, 524, 588, 780, 781, 812, 813, 844, 876})) {
    word.write_vsx(word.field(0, 1) != 0);
  } else if (is_one_of(extended, {397, 429, 661, 725, 1014})) { // stxvl, stswx, dcbz...
    word.store_somewhere();
  } else if (const unsigned size = other_store_size(extended); size != 0) {
    word.store(Word::other_data, size, place);
  } else {
    return is_one_of(extended, {6, 7, 38, 39, 71, 103, 359}); // AltiVec's loads
  }
  return true;
}

} // namespace

bool decode_memory_access(Word& word) {
  if (word.opcode == 31) {
    return decode_indexed_access(word);
  }
  if (word.opcode == 46 || word.opcode == 47) {
    add_multiple(word, word.opcode == 47);
    return true;
  }
  if (word.opcode >= 32 && word.opcode <= 55) {
    add_access(word, paired_accesses.at((word.opcode - 32) / 2),
               {.base = word.ra, .offset = word.immediate}, word.opcode % 2 == 1);
    return true;
  }
  return decode_aligned_access(word);
}

} // namespace jitrig::ppc
