// Holds the decoders, and the assembly unwinder that rests on them, to execution on every target.

#include "harness/scenario/scenario.hpp"
#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/oracle/random_program.hpp"
#include "testing/oracle/recording.hpp"
#include "testing/paths.hpp"

#include <fmt/format.h>

#include <set>
#include <utility>

namespace jitrig {
namespace {

std::filesystem::path frames_source() {
  return testing::source_directory() / "testing/programs/frames.c";
}

Guest compile_frames(const Target& target, const std::string& level) {
  const std::string text =
      fmt::format("description = \"frames\"\n[function.frames]\nflags = [\"{}\"]\nc = '''\n{}'''\n"
                  "[[step]]\nregister = \"frames\"\n[[step]]\ncall = \"frames\"\nargument = 3\n",
                  level, read_text_file(frames_source()));
  return build_guest(parse_scenarios(text, "frames.toml").at(0), target);
}

/// Predicts each instruction's result from its effects, and compares that with the next state.
class EffectAuditor final : public Observer {
public:
  EffectAuditor(const Target& target, Decoder& decoder) : abi_(target.abi), decoder_(decoder) {}

  Pace on_instruction(Machine& machine, Address pc) override {
    if (pending_) {
      audit(machine, pc);
    }
    predict(machine, pc);
    return Pace::every_instruction;
  }
  void on_signal(Machine& /*machine*/, int /*signal*/) override { pending_.reset(); }

  std::string complaints() const { return join({complaints_.begin(), complaints_.end()}, "\n"); }
  std::uint64_t values_compared() const { return values_compared_; }

private:
  /// Stores to this much of the stack must be listed.
  static constexpr std::size_t watched_stack = 192;

  struct Prediction {
    Address pc = 0;
    std::string text{};
    Instruction instruction{};
    RegisterSet before{};
    std::vector<std::optional<std::uint64_t>> results{}; ///< For each effect.
    Address stack_address = 0;
    Bytes stack{};
  };

  std::optional<Address> address_of(const Effect& effect, const RegisterSet& before) const {
    const auto base = before.get(effect.base);
    return base ? std::optional(
                      abi_.wrap(*base + before.get(effect.index).value_or(0) + effect.value))
                : base;
  }

  std::optional<std::uint64_t> result_of(const Effect& effect, const RegisterSet& before,
                                         Memory& memory) const {
    const std::uint64_t from = before.get(effect.from).value_or(0);
    const std::uint64_t index = before.get(effect.index).value_or(0);
    const std::optional<Address> address = address_of(effect, before);
    switch (effect.kind) {
    case Effect::Kind::add_constant:
      return from + effect.value;
    case Effect::Kind::set_constant:
      return effect.value;
    case Effect::Kind::add:
      return from + index;
    case Effect::Kind::subtract:
      return from - index;
    case Effect::Kind::set_bits:
      return (from & effect.keep) | effect.value;
    case Effect::Kind::compute:
      return effect.size == 4 ? std::optional<std::uint64_t>(sign_extend(from + effect.value, 32))
                              : std::nullopt;
    case Effect::Kind::load:
      return address && effect.size <= 8
                 ? memory.read_unsigned(*address, effect.size, abi_.byte_order)
                 : std::nullopt;
    case Effect::Kind::store:
      return effect.size <= 8 ? before.get(effect.from) : std::nullopt;
    default:
      return std::nullopt;
    }
  }

  void predict(Machine& machine, Address pc) {
    const Bytes code = read_readable(
        machine, {abi_.without_mode(pc), abi_.without_mode(pc) + max_instruction_size});
    const std::optional<Instruction> instruction = decoder_.decode(code, pc);
    pending_.reset();
    if (!instruction || !instruction->effects_known) {
      complaints_.insert("not understood: " + to_hex(code));
      return;
    }
    pending_ = {
        pc,
        decoder_.disassemble(code, pc).value_or(to_hex(ByteView(code).first(instruction->size))),
        *instruction, machine.registers(all_slots)};
    pending_->instruction.conditional |= pc - predicated_.begin < predicated_.size();
    if (instruction->predicates != 0) {
      predicated_ = {pc, pc + instruction->size + Address{4} * instruction->predicates};
    }
    for (const Effect& effect : instruction->effects) {
      pending_->results.push_back(result_of(effect, pending_->before, machine));
    }
    // A flush of the register windows writes to the stack at any time.
    if (!abi_.has_register_windows) {
      pending_->stack_address =
          pending_->before.values[abi_.slot_of(abi_.stack_pointer)] - watched_stack / 3;
      pending_->stack = read_readable(
          machine, {pending_->stack_address, pending_->stack_address + watched_stack});
    }
  }

  void complain(const std::string& what) { complaints_.insert(pending_->text + ": " + what); }

  void audit(Machine& machine, Address pc) {
    const Instruction& instruction = pending_->instruction;
    const Address next = pending_->pc + instruction.size;
    const bool was_delay_slot =
        std::exchange(in_delay_slot_, instruction.delay_slot != DelaySlot::none && pc == next);
    const bool went_as_said = instruction.flow == Flow::next
                                  ? pc == next
                                  : !instruction.target || pc == instruction.target ||
                                        in_delay_slot_ || instruction.conditional;
    const bool may_skip = pending_->pc - predicated_.begin < predicated_.size();
    if (!went_as_said && !was_delay_slot && !may_skip) {
      complain("went elsewhere");
    }
    // An engine that hides a delay slot shows the effects of two instructions at once.
    const bool runs_slot =
        instruction.delay_slot != DelaySlot::none && instruction.delay_slot != DelaySlot::never;
    if (!runs_slot || in_delay_slot_) {
      audit_registers(machine.registers(all_slots));
      audit_stores(machine);
    }
  }

  void audit_registers(const RegisterSet& after) {
    const Instruction& instruction = pending_->instruction;
    SlotMask listed = 0;
    for (std::size_t index = 0; index < instruction.effects.size(); ++index) {
      const Effect& effect = instruction.effects[index];
      listed |= effect.kind != Effect::Kind::store ? slot_bit(effect.to) : 0;
      const std::optional<std::uint64_t> result = pending_->results[index];
      if (effect.kind == Effect::Kind::store || !result || !after.has(effect.to) ||
          instruction.toggles_signature ||
          (instruction.conditional && after.get(effect.to) == pending_->before.get(effect.to))) {
        continue;
      }
      const Register& reg = abi_.registers[effect.to];
      std::uint64_t bits = reg.preserved_bits & low_bits(reg.size * 8U);
      bits &= effect.kind == Effect::Kind::load ? low_bits(effect.size * 8U) : bits;
      bits &= effect.from != no_slot && effect.kind == Effect::Kind::add_constant
                  ? abi_.registers[effect.from].preserved_bits
                  : bits;
      ++values_compared_;
      if (((after.values[effect.to] ^ *result) & bits) != 0) {
        complain("gave " + reg.name + " another value");
      }
    }
    for_each_slot(after.known & pending_->before.known & ~listed, [&](Slot slot) {
      if (((after.values[slot] ^ pending_->before.values[slot]) &
           abi_.registers[slot].preserved_bits) != 0) {
        complain("changed " + abi_.registers[slot].name);
      }
    });
  }

  void audit_stores(Machine& machine) {
    const Instruction& instruction = pending_->instruction;
    Bytes stack = read_readable(
        machine, {pending_->stack_address, pending_->stack_address + pending_->stack.size()});
    for (std::size_t index = 0; index < instruction.effects.size(); ++index) {
      const Effect& effect = instruction.effects[index];
      const std::optional<Address> address = address_of(effect, pending_->before);
      if (effect.kind != Effect::Kind::store) {
        continue;
      }
      if (!address) {
        return;
      }
      if (const auto value = pending_->results[index];
          value && !instruction.conditional &&
          machine.read_unsigned(*address, effect.size, abi_.byte_order) !=
              (*value & low_bits(effect.size * 8U))) {
        complain("stored another value");
      }
      for (Address at = *address - pending_->stack_address, end = at + effect.size; at != end;
           ++at) {
        if (at < stack.size()) {
          stack[at] = pending_->stack[at];
        }
      }
    }
    if (stack != pending_->stack) {
      complain("wrote to the stack");
    }
  }

  const Abi& abi_;
  Decoder& decoder_;
  std::optional<Prediction> pending_;
  AddressRange predicated_{};
  bool in_delay_slot_ = false;
  std::uint64_t values_compared_ = 0;
  std::set<std::string> complaints_;
};

/// Forgets each instruction's last effect.
class ForgetfulDecoder final : public Decoder {
public:
  explicit ForgetfulDecoder(const Target& target) : decoder_(target.decoder()) {}

  std::optional<Instruction> decode(ByteView code, Address address) override {
    std::optional<Instruction> instruction = decoder_->decode(code, address);
    if (instruction && !instruction->effects.empty()) {
      instruction->effects.pop_back();
    }
    return instruction;
  }
  std::optional<std::string> disassemble(ByteView code, Address address) override {
    return decoder_->disassemble(code, address);
  }

private:
  std::unique_ptr<Decoder> decoder_;
};

void run_audited(const Guest& guest, EngineKind kind, EffectAuditor& auditor) {
  const TemporaryDirectory folder;
  write_file(folder.path() / "guest", guest.elf, FileMode::executable);
  const auto engine = start_engine(kind, *guest.target,
                                   {.program = folder.path() / "guest",
                                    .qemu_arguments = guest.target->engines().qemu_arguments});
  // Copying the code into place is the same few instructions, over and over.
  const Address call = guest.target->abi.without_mode(guest.actions.at(1).begin);
  engine->add_breakpoint(call);
  REQUIRE(engine->resume({}).reason == Stop::Reason::breakpoint);
  engine->remove_breakpoint(call);
  engine->set_observer(&auditor);
  Stop stop = engine->resume({});
  while (!stop.is_final()) {
    stop = engine->resume({.signal = stop.signal});
  }
  CHECK(stop.reason == Stop::Reason::exited);
}

/// Of the distinct instructions of `frames*` that the CFI unwinder's run checks, the percentage
/// that the assembly unwinder's run does.
double known_share(const Result& by_assembly, const Result& by_table) {
  const auto count = [](const Result& result) {
    std::uint64_t total = 0;
    for (const FunctionReport& function : result.functions) {
      total += function.name.starts_with("frames") ? function.instructions : 0;
    }
    return static_cast<double>(total);
  };
  REQUIRE(count(by_table) > 200);
  return 100 * count(by_assembly) / count(by_table);
}

void check_assembly_run(const Target& target, const std::string& compiler,
                        const Result& by_assembly, const Result& by_table) {
  INFO(target.abi.name << ' ' << compiler << '\n' << join(by_assembly.unchecked, "\n"));
  // A warning is about the code: clang for ppc restores r31 from a frame that it has popped.
  Result faults{.findings = by_assembly.findings};
  std::erase_if(faults.findings,
                [](const Finding& finding) { return finding.severity == Severity::warning; });
  CHECK(testing::describe_findings(faults) == "");
  const double share = known_share(by_assembly, by_table);
  CHECK(share >= (target.abi.name == "x86_64" || target.abi.name == "aarch64" ? 99 : 90));
  fmt::print("{} {}: the assembly unwinder knows {:.1f}% of the executed instructions\n",
             target.abi.name, compiler, share);
}

} // namespace

TEST_CASE("every decoder lists what execution changes") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const std::optional<EngineKind> engine = testing::quickest_engine(*target);
  if (!engine || !testing::has_clang_and_lld()) {
    SKIP_TEST("needs clang-19, lld-19 and an engine for " + target->abi.name);
  }
  INFO(target->abi.name);
  const std::unique_ptr<Decoder> decoder = target->decoder();
  for (const Guest& guest :
       {guest::build_guest(testing::random_program(1), *target), compile_frames(*target, "-O2")}) {
    EffectAuditor auditor(*target, *decoder);
    run_audited(guest, *engine, auditor);
    CHECK(auditor.complaints() == "");
    CHECK(auditor.values_compared() > 20);
  }
}

TEST_CASE("a decoder that forgets effects is found out") {
  const Target& target = *find_target("riscv64");
  ForgetfulDecoder decoder(target);
  EffectAuditor auditor(target, decoder);
  run_audited(guest::build_guest(testing::random_program(1), target), EngineKind::unicorn, auditor);
  CHECK_THAT(auditor.complaints(), testing::contains("changed sp"));
  CHECK_THAT(auditor.complaints(), testing::contains("wrote to the stack"));
}

TEST_CASE("the assembly unwinder is never wrong on the output of clang") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const std::optional<EngineKind> engine = testing::quickest_engine(*target);
  if (!engine || !testing::has_clang_and_lld()) {
    SKIP_TEST("needs clang-19, lld-19 and an engine for " + target->abi.name);
  }
  for (const std::string level : {"-O0", "-O2"}) {
    const Guest guest = compile_frames(*target, level);
    check_assembly_run(*target, "clang " + level,
                       testing::watch_guest(guest, *engine, {.kind = UnwinderKind::assembly}),
                       testing::watch_guest(guest, *engine));
  }
}

TEST_CASE("the assembly unwinder is never wrong on the output of GCC") {
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "frames";
  std::size_t compilers = 0;
  for (const Target* target : all_targets()) {
    const std::string gcc = target->toolchain.debian_triple + "-gcc";
    if (target->toolchain.debian_triple.empty()) {
      continue;
    }
    if (!find_program({gcc}) || why_unavailable(*target, EngineKind::qemu)) {
      testing::leave_out("needs " + gcc + " and QEMU");
      continue;
    }
    ++compilers;
    for (const std::string level : {"-O0", "-O2"}) {
      std::vector<std::string> command{gcc,
                                       level,
                                       "-g",
                                       "-static",
                                       "-DWITH_MAIN",
                                       "-fasynchronous-unwind-tables",
                                       frames_source(),
                                       "-o",
                                       program};
      if (target->abi.mode_mask != 0) {
        command.emplace_back(target->abi.mode_bits != 0 ? "-mthumb" : "-marm");
      }
      testing::run_tool(command);
      const auto check_with = [&](const char* unwinder) {
        return testing::run_check({"--unwinder", unwinder, "--function", "frames*", "--", program})
            .result;
      };
      check_assembly_run(*target, "gcc " + level, check_with("assembly"), check_with("cfi"));
    }
  }
  if (compilers == 0) {
    SKIP_TEST("needs a GCC and QEMU for some target");
  }
}

} // namespace jitrig
