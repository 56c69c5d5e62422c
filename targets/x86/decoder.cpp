// Capstone supplies mnemonics and operands. Its record of which operands are written is often wrong
// (many vector stores count as reads), so the rule here is x86's own: the first operand is written,
// unless the instruction is one of those that only read it.

#include "targets/capstone.hpp"
#include "targets/instruction_builder.hpp"
#include "targets/x86/apx.hpp"
#include "targets/x86/decode_cache.hpp"
#include "targets/x86/family.hpp"
#include "targets/x86/length.hpp"

#include <algorithm>
#include <map>

namespace jitrig::x86 {
namespace {

using Place = InstructionBuilder::Place;

struct Spellings {
  DwarfRegister on_x86_64 = 0;
  std::array<x86_reg, 5> names{};
};

/// In the order of the encoding, which is also i386's DWARF order.
constexpr std::array<Spellings, 16> integer_spellings{{
    {rax, {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH}},
    {rcx, {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH}},
    {rdx, {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH}},
    {rbx, {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH}},
    {rsp, {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL}},
    {rbp, {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL}},
    {rsi, {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL}},
    {rdi, {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL}},
    {r8, {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B}},
    {r9, {X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B}},
    {r10, {X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B}},
    {r11, {X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B}},
    {r12, {X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B}},
    {r13, {X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B}},
    {r14, {X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B}},
    {r15, {X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B}},
}};

/// Capstone's registers as slots.
class SlotTable {
public:
  explicit SlotTable(const Abi& abi) : word_(abi.address_size) {
    slots_.fill(no_slot);
    for (std::size_t i = 0; i < abi.registers.size(); ++i) {
      const Spellings& spellings = integer_spellings.at(i);
      const auto slot = static_cast<Slot>(word_ == 8 ? spellings.on_x86_64 : i);
      for (const x86_reg name : spellings.names) {
        slots_[name] = slot;
      }
      whole_.at(slot) = spellings.names[word_ == 8 ? 0 : 1];
    }
    slots_[X86_REG_INVALID] = no_slot;
  }

  /// The register that `reg` is, or is a part of.
  Slot containing(unsigned reg) const { return reg < slots_.size() ? slots_[reg] : no_slot; }
  Slot exactly(unsigned reg) const {
    const Slot slot = containing(reg);
    return slot != no_slot && whole_[slot] == reg ? slot : no_slot;
  }
  unsigned word() const { return word_; }

private:
  unsigned word_;
  std::array<Slot, X86_REG_ENDING> slots_{};
  std::array<unsigned, 16> whole_{};
};

/// Whether `word` is in a list separated by spaces. An entry that ends in `*` is a prefix.
bool is_listed(std::string_view word, std::string_view list) {
  for (std::size_t at = 0; at < list.size(); ++at) {
    std::size_t alike = 0;
    for (; at < list.size() && alike < word.size() && list[at] == word[alike]; ++at) {
      ++alike;
    }
    const char next = at < list.size() ? list[at] : ' ';
    if (next == '*' || (next == ' ' && alike == word.size())) {
      return true;
    }
    while (at < list.size() && list[at] != ' ') {
      ++at;
    }
  }
  return false;
}

constexpr std::string_view reads_first_operand =
    "cmp test bt nop mul div idiv prefetch* clflush* clwb ldmxcsr vldmxcsr fxrstor* xrstor* verr "
    "verw bound out* fld* fild fbld frstor fadd fiadd fsub* fisub* fmul fimul fdiv* fidiv* fcom* "
    "ficom* xabort bndc*";
/// Their stores have a size or a place that the operand does not give.
constexpr std::string_view stores_elsewhere =
    "fxsave* xsave* fnsave fnstenv maskmov* vmaskmov* vpmaskmov* vscatter* vpscatter* vcompress* "
    "vpcompress* bndstx clzero";
constexpr std::string_view reads_flags =
    "cmov* set* adc adcx adox sbb rcl rcr lahf salc rdrand rdseed rdpid rdfsbase rdgsbase";
constexpr std::string_view too_complex = "enter pusha* popa* lcall ljmp retf* iret* sysexit sysret";

/// Works out one instruction.
class X86Analysis : InstructionBuilder {
public:
  X86Analysis(const SlotTable& slots, const cs_insn& decoded, std::string_view name)
      : slots_(slots), decoded_(decoded), detail_(decoded.detail->x86),
        operands_(detail_.operands, detail_.op_count), name_(name) {}

  Instruction run() {
    instruction.size = static_cast<std::uint8_t>(decoded_.size);
    const bool is_commonest = name_ == "mov" || name_ == "lea" || name_ == "cmp";
    if ((is_commonest || (!control_flow() && !stack_operation() && !string_operation())) &&
        !(operands_.size() == 2 && exact_operation())) {
      explicit_writes();
      implicit_writes();
    }
    return std::move(instruction);
  }

private:
  bool control_flow() {
    const bool direct = !operands_.empty() && operands_[0].type == X86_OP_IMM;
    const auto target = direct ? std::optional(immediate(0)) : std::nullopt;
    if (name_ == "call") {
      transfer(Flow::call, target);
      push(no_slot, word());
    } else if (name_ == "ret") {
      transfer(Flow::ret);
      load_pc(word(), {sp()});
      add_constant(sp(), sp(), static_cast<std::int64_t>(word() + (target.value_or(0) & 0xffffU)));
    } else if (is_listed(name_, "j* loop* xbegin")) {
      transfer(Flow::jump, target);
      instruction.conditional = name_ != "jmp";
      // A loop counts whether or not it jumps, which an effect cannot say.
      instruction.effects_known = name_.starts_with('j');
    } else if (is_listed(name_, "syscall sysenter") || (name_ == "int" && target == 0x80U)) {
      transfer(Flow::system_call);
      opaque(slot(X86_REG_EAX));
      if (name_ != "int") {
        opaque(slot(X86_REG_ECX));
        opaque(slot(word() == 8 ? X86_REG_R11 : X86_REG_EDX));
      }
    } else if (is_listed(name_, "ud* hlt int int1 int3")) {
      transfer(Flow::trap);
    } else if (is_listed(name_, too_complex)) {
      rare_operation();
    } else {
      return false;
    }
    return true;
  }

  void rare_operation() {
    if (name_ == "enter" && immediate(1) == 0) {
      const Slot bp = slot(X86_REG_EBP);
      store(bp, word(), {sp(), -signed_word()});
      add_constant(bp, sp(), -signed_word());
      add_constant(sp(), sp(), -signed_word() - static_cast<std::uint16_t>(immediate(0)));
      return;
    }
    instruction.effects_known = false;
    if (!is_listed(name_, "enter pusha* popa*")) {
      transfer(name_ == "lcall" ? Flow::call : Flow::jump);
    }
    if (name_ == "iretq") { // It pops the pc, a segment and the flags first.
      load(sp(), word(), {sp(), 3 * signed_word()});
    }
  }

  bool stack_operation() {
    const bool narrow = detail_.prefix[2] == X86_PREFIX_OPSIZE && (detail_.rex & 8U) == 0;
    const unsigned size = narrow ? 2 : word();
    if (is_listed(name_, "push pushf*")) {
      push(operands_.empty() ? no_slot : whole(0), size);
    } else if (is_listed(name_, "pop popf*")) {
      if (!operands_.empty() && operands_[0].type == X86_OP_MEM) {
        const Place to = place(0); // Its address is worked out after the pop.
        store(no_slot, size, to.base == sp() ? to.plus(size) : to);
      } else if (!operands_.empty()) {
        narrow ? opaque(part(0)) : load(part(0), size, {sp()});
      }
      add_constant(sp(), sp(), size);
    } else if (name_ == "leave") {
      const Slot bp = slot(X86_REG_EBP);
      load(bp, word(), {bp});
      add_constant(sp(), bp, word());
    } else {
      return false;
    }
    return true;
  }

  /// Told by opcode, because movsd and cmpsd are also the names of vector instructions.
  bool string_operation() {
    const unsigned opcode = detail_.opcode[0] & 0xfeU;
    const bool movs = opcode == 0xa4;
    const bool cmps = opcode == 0xa6;
    const bool stos = opcode == 0xaa;
    const bool lods = opcode == 0xac;
    if (!is_listed(name_, "movs* cmps* stos* lods* scas*") || operands_.empty() ||
        !(movs || cmps || stos || lods || opcode == 0xae)) {
      return false;
    }
    const bool repeats =
        std::any_of(decoded_.bytes, decoded_.bytes + decoded_.size,
                    [](std::uint8_t byte) { return byte == 0xf2 || byte == 0xf3; });
    if (movs || stos) {
      store(no_slot, operands_[0].size, repeats ? Place{} : place(0));
    }
    opaque(lods ? slot(X86_REG_EAX) : slot(X86_REG_EDI));
    opaque(movs || cmps || lods ? slot(X86_REG_ESI) : no_slot);
    opaque(repeats ? slot(X86_REG_ECX) : no_slot);
    return true;
  }

  /// Two-operand instructions whose result an effect can state.
  bool exact_operation() {
    if (is_listed(name_, "mov movabs movzx movnti")) {
      return move();
    }
    if (name_ == "xchg") {
      return exchange();
    }
    if (is_listed(name_, "xor sub") && fills_register(0) && operands_[1].type == X86_OP_REG &&
        operands_[0].reg == operands_[1].reg) {
      set_constant(part(0), 0);
      return true;
    }
    if (whole(0) == no_slot) {
      return false;
    }
    if (name_ == "lea") {
      load_address();
      return true;
    }
    return arithmetic();
  }

  bool move() {
    if (operands_[0].type == X86_OP_MEM) {
      store(whole(1), operands_[0].size, place(0));
    } else if (fills_register(0) && operands_[1].type == X86_OP_MEM) {
      load(part(0), operands_[1].size, place(1));
    } else if (fills_register(0) && operands_[1].type == X86_OP_IMM) {
      set_constant(part(0), immediate(1) & low_bits(operands_[0].size * 8U));
    } else if (whole(0) != no_slot && whole(1) != no_slot) {
      copy(whole(0), whole(1));
    } else {
      return false;
    }
    return true;
  }

  bool exchange() {
    const std::size_t reg = operands_[0].type == X86_OP_MEM ? 1 : 0;
    const std::size_t other = 1 - reg;
    if (whole(reg) == no_slot) {
      return false;
    }
    if (operands_[other].type == X86_OP_MEM) {
      store(whole(reg), word(), place(other));
      load(whole(reg), word(), place(other));
    } else {
      copy(whole(0), whole(1));
      copy(whole(1), whole(0));
    }
    return true;
  }

  void load_address() {
    const x86_op_mem& memory = operands_[1].mem;
    const Place address = place(1);
    if (memory.base == X86_REG_RIP) {
      set_constant(whole(0), next_address() + static_cast<std::uint64_t>(memory.disp));
    } else if (address.base != no_slot && address.index == no_slot) {
      add_constant(whole(0), address.base, address.offset);
    } else if (address.base != no_slot && address.offset == 0) {
      add_or_subtract(false, whole(0), address.base, address.index);
    } else {
      compute(whole(0));
    }
  }

  bool arithmetic() {
    const bool subtract = name_ == "sub";
    const bool additive = subtract || name_ == "add";
    if (additive && whole(1) != no_slot) {
      add_or_subtract(subtract, whole(0), whole(0), whole(1));
      return true;
    }
    if (operands_[1].type != X86_OP_IMM) {
      return false;
    }
    const std::int64_t value = sign_extend(immediate(1), 32);
    if (additive) {
      add_constant(whole(0), whole(0), subtract ? -value : value);
    } else if (name_ == "and") {
      set_bits(whole(0), whole(0), immediate(1), 0);
    } else {
      return false;
    }
    return true;
  }

  void explicit_writes() {
    if (is_listed(name_, stores_elsewhere)) {
      if (operands_.empty() || operands_[0].type == X86_OP_MEM || name_.ends_with("maskmovdqu") ||
          name_ == "maskmovq") {
        store(no_slot, 0, {});
      }
      return;
    }
    if (operands_.empty() || is_listed(name_, reads_first_operand) || is_wide_multiply()) {
      return;
    }
    // A fence, or a probe of the stack.
    if (is_listed(name_, "or xor add sub") && operands_[0].type == X86_OP_MEM &&
        operands_[1].type == X86_OP_IMM && operands_[1].imm == 0) {
      return;
    }
    const bool writes_both = is_listed(name_, "xchg xadd mulx");
    for (std::size_t i = 0; i < (writes_both ? 2U : 1U); ++i) {
      if (operands_[i].type != X86_OP_MEM) {
        is_pure() ? compute(part(i)) : opaque(part(i));
      } else {
        // A bit's number in a register can reach beyond the operand.
        const bool far = is_listed(name_, "bts btr btc") && operands_[1].type == X86_OP_REG;
        store(no_slot, stored_size(i), far ? Place{} : place(i));
      }
    }
  }

  void implicit_writes() {
    const bool bytewise = !operands_.empty() && operands_[0].size == 1;
    const bool pair = is_listed(name_, "cmpxchg8b cmpxchg16b rdtsc* xgetbv rdpmc rdpkru cpuid") ||
                      (!bytewise && (is_listed(name_, "mul div idiv") || is_wide_multiply()));
    if (pair || is_wide_multiply() ||
        is_listed(name_, "mul div idiv cmpxchg cbw cwde cdqe lahf salc xlat* aa* daa das")) {
      opaque(slot(X86_REG_EAX));
    }
    if (pair || is_listed(name_, "cwd cdq cqo")) {
      opaque(slot(X86_REG_EDX));
    }
    if (is_listed(name_, "cpuid rdtscp pcmpestri pcmpistri vpcmpestri vpcmpistri")) {
      opaque(slot(X86_REG_ECX));
    }
    if (name_ == "cpuid") {
      opaque(slot(X86_REG_EBX));
    }
    for (const std::uint16_t reg :
         std::span(decoded_.detail->regs_write, decoded_.detail->regs_write_count)) {
      opaque(slots_.containing(reg));
    }
  }

  /// Capstone gives several stores the size of their register, or none.
  unsigned stored_size(std::size_t operand) const {
    if (is_listed(name_, "fnstsw fnstcw")) {
      return 2;
    }
    return name_ == "fbstp" ? 10 : operands_[operand].size;
  }

  bool is_wide_multiply() const { return name_ == "imul" && operands_.size() == 1; }

  bool is_pure() const {
    return !is_listed(name_, reads_flags) &&
           std::ranges::all_of(operands_, [&](const cs_x86_op& operand) {
             return operand.type == X86_OP_IMM || name_ == "lea" ||
                    (operand.type == X86_OP_REG && slots_.containing(operand.reg) != no_slot);
           });
  }

  void push(Slot from, unsigned size) {
    store(from, size, {sp(), -std::int64_t{size}});
    add_constant(sp(), sp(), -std::int64_t{size});
  }

  Place place(std::size_t operand) const {
    const x86_op_mem& memory = operands_[operand].mem;
    const bool indexed = memory.index != X86_REG_INVALID && memory.index != X86_REG_EIZ &&
                         memory.index != X86_REG_RIZ;
    const Slot index = indexed ? slots_.exactly(memory.index) : no_slot;
    if (memory.segment == X86_REG_FS || memory.segment == X86_REG_GS ||
        (indexed && (index == no_slot || memory.scale != 1))) {
      return {};
    }
    return {slots_.exactly(memory.base), sign_extend(static_cast<std::uint64_t>(memory.disp), 32),
            index};
  }

  Slot whole(std::size_t operand) const {
    return operands_[operand].type == X86_OP_REG ? slots_.exactly(operands_[operand].reg) : no_slot;
  }
  Slot part(std::size_t operand) const {
    return operands_[operand].type == X86_OP_REG ? slot(operands_[operand].reg) : no_slot;
  }
  /// A 32-bit write clears the upper half; a narrower one keeps the rest.
  bool fills_register(std::size_t operand) const {
    return part(operand) != no_slot && operands_[operand].size >= 4;
  }
  std::uint64_t immediate(std::size_t operand) const {
    return static_cast<std::uint64_t>(operands_[operand].imm) & low_bits(word() * 8);
  }
  Address next_address() const { return decoded_.address + decoded_.size; }
  Slot slot(x86_reg reg) const { return slots_.containing(reg); }
  Slot sp() const { return slot(X86_REG_ESP); }
  unsigned word() const { return slots_.word(); }
  std::int64_t signed_word() const { return word(); }

  const SlotTable& slots_;
  const cs_insn& decoded_;
  const cs_x86& detail_;
  std::span<const cs_x86_op> operands_;
  std::string_view name_;
};

/// An instruction that ends with a distance from the next one.
struct RelativeLayout {
  unsigned opcode_size = 0; ///< Zero for any other.
  unsigned displacement_size = 0;
};

/// Knows the usual direct jumps and calls, and the usual moves and `lea` through rip.
RelativeLayout relative_layout(ByteView code, bool has_rip) {
  if (code.size() < 7) {
    return {};
  }
  if ((code[0] & 0xf0U) == 0x70 || code[0] == 0xeb) {
    return {1, 1};
  }
  if (code[0] == 0xe8 || code[0] == 0xe9) {
    return {1, 4};
  }
  if (code[0] == 0x0f && (code[1] & 0xf0U) == 0x80) {
    return {2, 4};
  }
  const unsigned rex = (code[0] & 0xf0U) == 0x40 ? 1 : 0;
  const bool is_move = code[rex] == 0x89 || code[rex] == 0x8b || code[rex] == 0x8d;
  return has_rip && is_move && (code[rex + 1] & 0xc7U) == 5 ? RelativeLayout{rex + 2, 4}
                                                            : RelativeLayout{};
}

/// Puts a register that has no slot where two decodings of one operand name different ones.
void unlist_what_differs(cs_x86_op& operand, const cs_x86_op& one, const cs_x86_op& other) {
  constexpr x86_reg unlisted = X86_REG_MM0;
  if (one.type == X86_OP_REG && one.reg != other.reg) {
    operand.reg = unlisted;
  } else if (one.type == X86_OP_MEM) {
    operand.mem.base = one.mem.base != other.mem.base ? unlisted : operand.mem.base;
    operand.mem.index = one.mem.index != other.mem.index ? unlisted : operand.mem.index;
  }
}

Instruction effects_of_new_form(const ApxInstruction& apx) {
  const auto slot = [](unsigned number) {
    return number < integer_spellings.size()
               ? static_cast<Slot>(integer_spellings.at(number).on_x86_64)
               : no_slot;
  };
  constexpr auto sp = static_cast<Slot>(rsp);
  InstructionBuilder builder{{.size = static_cast<std::uint8_t>(apx.size)}};
  switch (apx.kind) {
  case ApxInstruction::Kind::push_pair:
    builder.store(slot(apx.first), 8, {sp, -8});
    builder.store(slot(apx.second), 8, {sp, -16});
    builder.add_constant(sp, sp, -16);
    break;
  case ApxInstruction::Kind::pop_pair:
    builder.load(slot(apx.first), 8, {sp});
    builder.load(slot(apx.second), 8, {sp, 8});
    builder.add_constant(sp, sp, 16);
    break;
  case ApxInstruction::Kind::writes_first:
    builder.opaque(slot(apx.first));
    break;
  case ApxInstruction::Kind::far_jump:
    builder.transfer(Flow::jump);
    break;
  default:
    builder.instruction.effects_known = false;
  }
  return builder.instruction;
}

class X86Decoder final : public Decoder {
public:
  explicit X86Decoder(const Abi& abi)
      : abi_(abi), slots_(abi),
        capstone_(CS_ARCH_X86, abi.address_size == 8 ? CS_MODE_64 : CS_MODE_32) {}

  std::optional<Instruction> decode(ByteView code, Address address) override {
    // One that is relative is remembered with no displacement.
    std::array<std::uint8_t, max_instruction_size> bare{};
    const auto [opcode_size, displacement_size] = relative_layout(code, slots_.word() == 8);
    const bool is_relative = opcode_size != 0;
    std::copy_n(code.begin(), opcode_size, bare.begin());
    const ByteView key = is_relative ? ByteView(bare) : code;
    const Instruction* known = cache_.find(key);
    bool reads_pc = false;
    std::optional<Instruction> instruction =
        known != nullptr ? *known : decode_anew(key, address, reads_pc);
    if (known == nullptr && instruction && (is_relative || (!reads_pc && !instruction->target))) {
      cache_.add(key, *instruction);
    }
    if (instruction && is_relative) {
      const std::int64_t displacement = sign_extend(
          load_unsigned(code.subspan(opcode_size, displacement_size), ByteOrder::little),
          8 * displacement_size);
      const Address place = (address + instruction->size + static_cast<Address>(displacement)) &
                            low_bits(8 * slots_.word());
      if (instruction->target) {
        instruction->target = place;
      } else if (Effect& effect = instruction->effects.at(0);
                 effect.kind == Effect::Kind::set_constant) {
        effect.value = static_cast<std::int64_t>(place);
      }
    }
    return instruction;
  }

  std::optional<Instruction> outline(ByteView code, Address address) override {
    // Most do not branch, and their size is all there is to tell.
    const Instruction* known = cache_.find(code);
    return known != nullptr && known->flow == Flow::next
               ? Instruction{.size = known->size, .effects_known = false}
               : decode(code, address);
  }

  std::optional<Instruction> decode_anew(ByteView code, Address address, bool& reads_pc) {
    if (const std::optional<ApxInstruction> apx = apx_in(code)) {
      reads_pc = true; // It may.
      std::optional<Instruction> instruction = apx->kind == ApxInstruction::Kind::like_older
                                                   ? decode_as_older(*apx, address)
                                                   : effects_of_new_form(*apx);
      return instruction && instruction->size <= code.size() ? instruction : std::nullopt;
    }
    const std::optional<std::size_t> size = size_of_extension(code, slots_.word() == 8);
    const cs_insn* decoded = capstone_.decode(code, address);
    if (decoded != nullptr && decoded->size == size.value_or(decoded->size)) {
      const cs_x86& detail = decoded->detail->x86;
      reads_pc = decoded->id == X86_INS_LEA && detail.operands[1].mem.base == X86_REG_RIP;
      // The mnemonic would do, but for prefixes such as "rep" and "bnd".
      const char* name = cs_insn_name(capstone_.handle(), decoded->id);
      return X86Analysis(slots_, *decoded, name != nullptr ? name : decoded->mnemonic).run();
    }
    if (!size) {
      return std::nullopt;
    }
    return Instruction{.size = static_cast<std::uint8_t>(*size), .effects_known = false};
  }

  bool may_load_stack_pointer(ByteView code) const override {
    return may_name_stack_pointer(code, slots_.word() == 8);
  }

  bool may_pop_arguments(ByteView code) const override {
    constexpr std::uint64_t max_popped = 4096;
    constexpr char return_and_pop = '\xc2';
    const std::string_view text(reinterpret_cast<const char*>(code.data()), code.size());
    for (std::size_t at = 0; (at = text.find(return_and_pop, at)) < text.size(); ++at) {
      if (at + 3 <= code.size() &&
          load_unsigned(code.subspan(at + 1, 2), ByteOrder::little) - 1 < max_popped) {
        return true;
      }
    }
    return false;
  }

  std::string extension_of(ByteView code) override {
    if (apx_in(code)) {
      return "APX";
    }
    if (is_evex(code, slots_.word() == 8)) {
      return "AVX-512";
    }
    const cs_insn* decoded = capstone_.decode(code, 0);
    for (unsigned index = 0; decoded != nullptr && index < decoded->detail->groups_count; ++index) {
      const unsigned group = decoded->detail->groups[index];
      const char* name = cs_group_name(capstone_.handle(), group);
      if (group >= X86_GRP_VM && name != nullptr && !is_listed(name, "mode* no*")) {
        return group == X86_GRP_AVX512 ? "AVX-512" : name;
      }
    }
    return {};
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    const std::optional<ApxInstruction> apx = apx_in(code);
    return !apx                                            ? capstone_.text(code, address)
           : apx->kind == ApxInstruction::Kind::like_older ? text_as_older(*apx, address)
                                                           : text_of_pair(*apx);
  }

private:
  std::optional<ApxInstruction> apx_in(ByteView code) const {
    return slots_.word() == 8 ? read_apx(code) : std::nullopt;
  }

  std::optional<Instruction> decode_as_older(const ApxInstruction& apx, Address address) {
    address += static_cast<Address>(apx.excess);
    const cs_insn* decoded = capstone_.decode(apx.older, address);
    if (decoded == nullptr) {
      return std::nullopt;
    }
    cs_insn older = *decoded;
    const cs_detail standing_in = *decoded->detail;
    cs_detail detail = standing_in;
    older.detail = &detail;
    for (const ApxInstruction::NewRegister& reg : apx.new_registers) {
      const cs_insn* variant = capstone_.decode(reg.variant, address);
      for (unsigned index = 0; variant != nullptr && index < detail.x86.op_count; ++index) {
        unlist_what_differs(detail.x86.operands[index], standing_in.x86.operands[index],
                            variant->detail->x86.operands[index]);
      }
    }
    const char* name = cs_insn_name(capstone_.handle(), older.id);
    Instruction instruction = X86Analysis(slots_, older, name != nullptr ? name : "").run();
    instruction.size = static_cast<std::uint8_t>(instruction.size + apx.excess);
    return instruction;
  }

  /// Each stand-in is the first thing that differs in the text of its variant.
  std::optional<std::string> text_as_older(const ApxInstruction& apx, Address address) {
    address += static_cast<Address>(apx.excess);
    const std::optional<std::string> older = capstone_.text(apx.older, address);
    if (!older) {
      return std::nullopt;
    }
    std::map<std::size_t, unsigned, std::greater<>> banks;
    for (const ApxInstruction::NewRegister& reg : apx.new_registers) {
      const std::string variant = capstone_.text(reg.variant, address).value_or(*older);
      const auto differs =
          static_cast<std::size_t>(std::ranges::mismatch(*older, variant).in1 - older->begin());
      banks[older->find_first_of("0123456789", differs)] = reg.bank;
    }
    std::string text = *older;
    for (const auto& [at, bank] : banks) {
      if (std::size_t digits = 0; at < text.size()) {
        const unsigned long number = std::stoul(text.substr(at, 2), &digits);
        text.replace(at, digits, std::to_string(bank + number % 8));
      }
    }
    return text;
  }

  std::optional<std::string> text_of_pair(const ApxInstruction& apx) const {
    const auto name = [&](unsigned number) {
      return number < integer_spellings.size()
                 ? std::string(abi_.register_name(integer_spellings.at(number).on_x86_64))
                 : 'r' + std::to_string(number);
    };
    const bool pushes = apx.kind == ApxInstruction::Kind::push_pair;
    if (!pushes && apx.kind != ApxInstruction::Kind::pop_pair) {
      return std::nullopt;
    }
    return std::string(pushes ? "push2" : "pop2") + (apx.has_hint ? "p " : " ") + name(apx.first) +
           ", " + name(apx.second);
  }

  const Abi& abi_;
  SlotTable slots_;
  Capstone capstone_;
  DecodeCache cache_;
};

} // namespace

std::unique_ptr<Decoder> make_decoder(const Abi& abi) { return std::make_unique<X86Decoder>(abi); }

} // namespace jitrig::x86
