// s390x has well over a thousand instructions, and Capstone does not say what they write. Nearly
// all write their first operand and nothing else, so only the exceptions are listed.

#include "targets/s390x/fields.hpp"

#include <algorithm>
#include <charconv>

namespace jitrig::s390x {

namespace {

/// `names` are separated by spaces. One that ends with a star is a prefix.
bool is_among(std::string_view mnemonic, std::string_view names) {
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(' '));
    if (name.ends_with('*') ? mnemonic.starts_with(name.substr(0, name.size() - 1))
                            : mnemonic == name) {
      return true;
    }
    names.remove_prefix(std::min(names.size(), name.size() + 1));
  }
  return false;
}

constexpr std::string_view only_read =
    "c cr cy cg cgr cgf cgfr ch chy cgh chi cghi cfi cgfi crl cgrl cgfrl chrl cghrl chf chhr chlr "
    "cih cl clr cly clg clgr clgf clgfr clfi clgfi clrl clgrl clgfrl clhrl clghrl clhf clhhr clhlr "
    "clih clm* cli cliy clc chsi chhsi cghsi clfhsi clhhsi clghsi cp crt* cgrt* cit* cgit* clrt* "
    "clgrt* clfit* clgit* clt* clgt* ce cer cd cdr cxr ceb cebr cdb cdbr cxbr cdtr cxtr cedtr "
    "cextr "
    "keb* kdb* kxb* kdtr kxtr tm* tp tce* tcd* tcx* tdc* tdg* sfpc sfasr lfpc lfas srnm* spm sar "
    "lam lamy pfd* bpp bprp niai ppa tend tabort sam* tam";

constexpr std::string_view write_general_pair = "m mr mfy mg mgrk ml mlr mlg mlgr d dr dl dlr dlg "
                                                "dlgr dsg dsgr dsgf dsgfr flogr sldl slda srdl "
                                                "srda lpq lpd lpdg cds cdsy cdsg";

constexpr std::string_view write_floating_pair =
    "lx* lzxr ltx* lcx* lpx* lnx* ax* sx* mx* dx* sqx* fix* cx* ldxb* lexb* ldxtr iextr qaxtr "
    "rrxtr "
    "slxt srxt";

/// These step through memory, and advance every register that they name, or its whole pair.
constexpr std::string_view advance_registers = "mvst clst srst srstu";
constexpr std::string_view advance_pairs =
    "mvcl* clcl* cksm cu* tre troo trot trto trtt trte trtre km* kimd klmd ppno prno cmpsc";

/// Those that store, though their first operand is a register and their name does not start "st".
constexpr std::string_view store_besides =
    "cs csy csg cds cdsy cdsg laa* lan lang lao laog lax laxg ntstg cvd* czdt czxt cpdt cpxt "
    "ex exrl";

/// Zero when the size or the address is not a plain one.
unsigned store_size(const Fields& fields, std::string_view mnemonic) {
  if (is_among(mnemonic, "mvc xc oc nc tr mvn mvz")) {
    return fields.field(8, 8) + 1;
  }
  constexpr std::array<std::string_view, 5> by_size{
      "stc stcy stch mvi mviy ni niy oi oiy xi xiy", "sth sthy sthh strvh mvhhi",
      "st sty ste stey stfh strv stfpc mvhi asi alsi cs csy laa laal lan lao lax stoc*",
      "strvg mvghi agsi algsi csg cds cdsy laag laalg lang laog laxg stck stckf stocg*",
      "stpq cdsg stcke"};
  for (unsigned power = by_size.size(); power-- > 0;) {
    if (is_among(mnemonic, by_size.at(power))) {
      return 1U << power;
    }
  }
  return 0;
}

struct NamedRegister {
  char bank = 0;
  unsigned number = 0;
};

/// The register that starts `operands`, such as "%r2", if one does.
std::optional<NamedRegister> leading_register(std::string_view operands) {
  NamedRegister reg;
  if (operands.size() < 3 || operands[0] != '%') {
    return std::nullopt;
  }
  reg.bank = operands[1];
  std::from_chars(operands.data() + 2, operands.data() + operands.size(), reg.number);
  return reg;
}

void write_named(Fields& fields, NamedRegister reg, std::string_view mnemonic) {
  if (reg.bank == 'r') {
    fields.opaque(reg.number);
    if (is_among(mnemonic, write_general_pair) || is_among(mnemonic, advance_pairs)) {
      fields.opaque(reg.number ^ 1U);
    }
  } else if (reg.bank == 'f') {
    fields.opaque(floating(reg.number));
    if (is_among(mnemonic, write_floating_pair)) {
      fields.opaque(floating(reg.number ^ 2U));
    }
  }
}

/// Those that write registers besides, or in place of, their first operand's.
bool add_irregular_writes(Fields& fields, std::string_view mnemonic, std::string_view operands) {
  if (is_among(mnemonic, advance_registers) || is_among(mnemonic, advance_pairs)) {
    for (auto at = operands.find('%'); at != std::string_view::npos;
         at = operands.find('%', at + 1)) {
      write_named(fields, leading_register(operands.substr(at)).value_or(NamedRegister{}),
                  mnemonic);
    }
    if (!is_among(mnemonic, "cl* srst* cksm cuse")) {
      fields.store_somewhere();
    }
  } else if (is_among(mnemonic, "lm lmy lmh lmd")) {
    for (unsigned n = 0; n <= (fields.second - fields.first) % 16; ++n) {
      fields.opaque((fields.first + n) % 16);
    }
  } else if (is_among(mnemonic, "trt trtr")) {
    fields.opaque(r1);
    fields.opaque(r2);
  } else if (mnemonic == "stfle") {
    fields.opaque(r0);
    fields.store_somewhere();
  } else if (is_among(mnemonic, "epsw didbr diebr pfpo plo edmk")) {
    fields.unknown();
  } else {
    return false;
  }
  return true;
}

/// Instructions that real code uses and Capstone 4 lacks, each up to its first register's number.
constexpr std::array<std::pair<unsigned, std::string_view>, 51> missing_from_capstone{
    {{0x4400, "ex %r"},     {0x9a00, "lam"},       {0x9b00, "stam"},      {0xa800, "mvcle %r"},
     {0xa900, "clcle %r"},  {0xb299, "srnm"},      {0xb29c, "stfpc"},     {0xb29d, "lfpc"},
     {0xb2b0, "stfle"},     {0xb2e8, "ppa"},       {0xb2ec, "etnd %r"},   {0xb2f8, "tend"},
     {0xb2fc, "tabort"},    {0xb308, "kebr"},      {0xb318, "kdbr"},      {0xb348, "kxbr"},
     {0xb370, "lpdfr %f"},  {0xb371, "lndfr %f"},  {0xb373, "lcdfr %f"},  {0xb384, "sfpc"},
     {0xb38c, "efpc %r"},   {0xb917, "llgtr %r"},  {0xb9e1, "popcnt %r"}, {0xb9e3, "selgr %r"},
     {0xb9ed, "msgrkc %r"}, {0xb9f0, "selr %r"},   {0xb9fd, "msrkc %r"},  {0xbd00, "clm"},
     {0xbe00, "stcm"},      {0xbf00, "icm %r"},    {0xc600, "exrl %r"},   {0xdc00, "tr"},
     {0xdd00, "trt"},       {0xe317, "llgt %r"},   {0xe31f, "lrvh %r"},   {0xe33f, "strvh"},
     {0xeb20, "clmh"},      {0xeb21, "clmy"},      {0xeb2c, "stcmh"},     {0xeb2d, "stcmy"},
     {0xeb4c, "ecag %r"},   {0xeb80, "icmh %r"},   {0xeb81, "icmy %r"},   {0xec42, "lochi %r"},
     {0xec46, "locghi %r"}, {0xec59, "risbgn %r"}, {0xed08, "keb"},       {0xed10, "tceb"},
     {0xed11, "tcdb"},      {0xed12, "tcxb"},      {0xed18, "kdb"}}};

} // namespace

std::optional<std::string> text_without_capstone(const Fields& fields) {
  for (const auto& [opcode, start] : missing_from_capstone) {
    if (opcode == fields.opcode) {
      const unsigned byte = opcode >> 8U;
      const unsigned at = byte == 0xb2 || byte == 0xb3 || byte == 0xb9 ? 24 : 8;
      const std::string rest =
          std::to_string(fields.field(at, 4)) + ", %r" + std::to_string(fields.field(at + 4, 4));
      return std::string(start) + (start.find('%') == std::string_view::npos ? "" : rest);
    }
  }
  return std::nullopt;
}

void add_other_effects(Fields& fields, std::string_view text) {
  const std::string_view mnemonic = text.substr(0, text.find(' '));
  const std::string_view operands = text.substr(std::min(text.size(), mnemonic.size() + 1));
  if (add_irregular_writes(fields, mnemonic, operands) || is_among(mnemonic, only_read)) {
    return;
  }
  const std::optional<NamedRegister> reg = leading_register(operands);
  const bool stores = !reg || mnemonic.starts_with("st") || is_among(mnemonic, store_besides);
  if (stores) {
    const unsigned size = store_size(fields, mnemonic);
    size == 0 ? fields.store_somewhere() : fields.store(Fields::other_data, size, fields.place());
  }
  if (reg && (!stores || is_among(mnemonic, "cs* cds* la*"))) {
    write_named(fields, *reg, mnemonic);
  }
}

} // namespace jitrig::s390x
