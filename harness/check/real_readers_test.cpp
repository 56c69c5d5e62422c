// Holds jitrig's idea of libgcc and of libdw to the readers themselves.

#include "harness/object/elf_image.hpp"
#include "harness/unwind/unwinders.hpp"
#include "testing/oracle/mutants.hpp"
#include "testing/oracle/random_program.hpp"
#include "testing/oracle/shell.hpp"

#include <dwarf.h>
#include <elf.h>
#include <elfutils/libdw.h>

#include <regex>

namespace jitrig {
namespace {

struct CrossCompiler {
  const char* target;
  const char* triple;
};

/// 32-bit ARM has no __register_frame, and a test of its own.
constexpr std::array<CrossCompiler, 12> compilers_with_frames{
    {{"x86_64", "x86_64-linux-gnu"},
     {"i386", "i686-linux-gnu"},
     {"aarch64", "aarch64-linux-gnu"},
     {"ppc", "powerpc-linux-gnu"},
     {"ppc64", "powerpc64-linux-gnu"},
     {"ppc64le", "powerpc64le-linux-gnu"},
     {"mips", "mips-linux-gnu"},
     {"mipsel", "mipsel-linux-gnu"},
     {"mips64el", "mips64el-linux-gnuabi64"},
     {"riscv64", "riscv64-linux-gnu"},
     {"s390x", "s390x-linux-gnu"},
     {"sparc64", "sparc64-linux-gnu"}}};

Bytes object_with(const Abi& abi, emit::Function function, std::vector<FrameEvent> events) {
  function.events = std::move(events);
  Bytes object;
  REQUIRE(!emit::write_object(abi.name, {&function, 1}, {}, object));
  return object;
}

/// What programs/thrower.cc reads.
class ThrowerScript {
public:
  explicit ThrowerScript(const Target& target) : target_(target) {}

  /// Places the function, and makes every other one the way to the callback.
  const guest::BuiltFunction& load(guest::Program program, const std::string& name) {
    // libgcc gives the value only of a register as wide as a pointer.
    const guest::FrameShape frame{.saves = 99,
                                  .floating_saves = target_.abi.elf_machine == EM_PPC ? 0 : 99U,
                                  .frame_pointer = true};
    program.functions.push_back(
        {.name = "OUTER", .code = guest::Stub{.frame = frame, .body = {{.call = name}}}});
    const guest::Guest& guest = guest_ = guest::build_guest(program, target_);
    const guest::BuiltFunction& function = *guest.find_function(name);
    const guest::BuiltFunction& outer = *guest.find_function("OUTER");
    put(outer.address, outer.code);
    describe("outer", outer, outer.events);
    for (const auto& [reg, value] : outer.register_values) {
      text += fmt::format("holds {:x} {:x} -\n", reg, target_.abi.wrap(value));
      // The high word of a double in a pair of registers lies beside the low one, in the guest's
      // data.
      const bool is_pair =
          target_.abi.address_size == 4 && target_.abi.elf_machine == EM_MIPS && reg >= 32;
      for (std::size_t at = 0; is_pair && at + 8 <= guest.elf.size(); at += 8) {
        const std::uint64_t both =
            load_unsigned(ByteView(guest.elf).subspan(at, 8), target_.abi.byte_order);
        if (target_.abi.wrap(both) == target_.abi.wrap(value)) {
          text += fmt::format("holds {:x} {:x} -\n", reg + 1, both >> 32U);
        }
      }
    }
    const ObjectFile image(guest.elf);
    for (const ObjectSegment& segment : image.segments()) {
      if (!segment.executable && !segment.bytes.empty()) {
        put(segment.range.begin, segment.bytes);
      }
    }
    text += fmt::format("callback {:x} 0 -\n", cell);
    const std::unique_ptr<Assembler> code = target_.assembler(way_out);
    // The callback may find its globals from the register that it was called through.
    const Abi& abi = target_.abi;
    const DwarfRegister through = abi.elf_machine == EM_MIPS    ? 25
                                  : abi.elf_machine == EM_PPC64 ? 12
                                                                : code->roles().scratch[1];
    code->prologue({});
    code->load_constant(through, cell);
    code->load_word(through, {through});
    code->jump_register(through);
    put(way_out, code->finish().bytes);
    for (const char* callee : {"F1", "F2", "helper"}) {
      if (const guest::BuiltFunction* other = guest.find_function(callee)) {
        const std::unique_ptr<Assembler> jump = target_.assembler(other->address);
        jump->prologue({});
        jump->jump(way_out);
        put(other->address, jump->finish().bytes);
      }
    }
    put(function.address, function.code);
    return function;
  }

  void describe(std::string_view verb, const guest::BuiltFunction& function,
                const std::vector<FrameEvent>& events) {
    const ObjectFile object(object_with(target_.abi, function, events));
    text += fmt::format("{} {:x} {:x} {}00000000\n", verb, function.address, function.size,
                        to_hex(object.find_section(".eh_frame")->bytes));
  }

  /// With a table that was linked to lie at `linked_tables`.
  void run_linked(const guest::BuiltFunction& function, ByteView table) {
    text += fmt::format("tables {:x} 0 -\nrun {:x} {:x} {}00000000\n", linked_tables,
                        function.address, function.size, to_hex(table));
  }

  static constexpr Address linked_tables = 0x10e0000;
  std::string text = "map 1000000 100000 -\nmap 10000000 100000 -\n";

private:
  static constexpr Address cell = 0x10f0000;
  static constexpr Address way_out = 0x10070000;

  void put(Address address, ByteView bytes) {
    text += fmt::format("put {:x} 0 {}\n", address, to_hex(bytes));
  }

  const Target& target_;
  guest::Guest guest_;
};

void build_thrower(const testing::Shell& shell, const std::string& triple) {
  shell.must(
      triple +
      "-g++ -O2 -w -static -no-pie -Wl,-Ttext-segment=0x20000000 $SOURCES/thrower.cc -o thrower");
}

std::string ask_libgcc(const testing::Shell& shell, const Target& target,
                       const std::string& script) {
  write_file(shell.folder() / "script", script);
  const std::filesystem::path qemu =
      testing::built_engine().qemu_folder / ("qemu-" + target.abi.name);
  return shell.run(shell_quote(qemu.string()) + " ./thrower script throw").output;
}

/// Has the target's own assembler and linker make a table of the directives.
Bytes assemble_suggestion(const testing::Shell& shell, const std::string& triple,
                          const guest::BuiltFunction& function, const std::string& suggestion) {
  const Address base = function.address & ~Address{0xffff};
  const std::string placed =
      std::regex_replace(suggestion, std::regex(R"(/\* \+(\w+))"),
                         fmt::format(".org {} + $1\n/*", function.address - base));
  write_file(shell.folder() / "suggested.s",
             fmt::format(".org {}\n{}\n.org {}\n.cfi_endproc\n", function.address - base,
                         placed.substr(0, placed.find(".cfi_endproc")),
                         function.address - base + function.size));
  shell.must(fmt::format("{0}-gcc -nostdlib -static -no-pie -Wl,--build-id=none,-e,0,-Ttext={1:#x},"
                         "--section-start=.eh_frame={2:#x} suggested.s -o suggested",
                         triple, base, ThrowerScript::linked_tables));
  return read_file(shell.folder() / "suggested");
}

/// The CFA and the saved registers, as libdw gives them. Empty where it has no row.
std::string row_by_libdw(const Abi& abi, Dwarf_CFI* table, Address pc) {
  Dwarf_Frame* found = nullptr;
  Dwarf_Op* ops = nullptr;
  std::size_t count = 0;
  const bool has_row = dwarf_cfi_addrframe(table, pc, &found) == 0;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> frame(found, std::free);
  if (!has_row || dwarf_frame_cfa(found, &ops, &count) != 0 || count != 1) {
    return "";
  }
  std::string text =
      fmt::format("{}{:+}", ops[0].number, static_cast<std::int64_t>(ops[0].number2));
  for (const Register& reg : abi.registers) {
    std::array<Dwarf_Op, 3> room{};
    if (dwarf_frame_register(found, static_cast<int>(reg.dwarf), room.data(), &ops, &count) == 0 &&
        count != 0 && ops[0].atom == DW_OP_call_frame_cfa &&
        ops[count - 1].atom != DW_OP_stack_value) {
      text +=
          fmt::format(" {}@{}", reg.name, count > 1 ? static_cast<std::int64_t>(ops[1].number) : 0);
    }
  }
  return text;
}

std::string row_by_jitrig(const Abi& abi, Unwinder& unwinder, Address pc) {
  PieceMemory nothing({});
  const auto found = unwinder.find_row(InterruptedPc{pc}, nothing);
  const Row* row = std::get_if<Row>(&found);
  if (row == nullptr) {
    return "";
  }
  std::string text = fmt::format("{}{:+}", row->cfa.reg, row->cfa.offset);
  for (const Register& reg : abi.registers) {
    if (const RegisterRule* rule = row->find_rule(reg.dwarf);
        rule != nullptr && rule->kind == RegisterRule::Kind::offset) {
      text += fmt::format(" {}@{}", reg.name, rule->value);
    }
  }
  return text;
}

/// The first row that differs, if any, and how many libdw gave.
std::pair<std::string, std::size_t> libdw_disagreement(const ObjectFile& object,
                                                       const guest::BuiltFunction& function) {
  const Abi& abi = object.abi();
  const ElfHandle elf(object.bytes());
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> table(dwarf_getcfi_elf(elf.get()),
                                                              dwarf_cfi_end);
  const std::unique_ptr<Unwinder> unwinder = make_unwinder({}, object);
  std::size_t compared = 0;
  for (const std::uint64_t offset : function.instruction_offsets) {
    const std::string real = row_by_libdw(abi, table.get(), function.address + offset);
    if (const std::string ours = row_by_jitrig(abi, *unwinder, function.entry() + offset);
        !real.empty() && ours != real) {
      return {fmt::format("at +{}: {} against {}", offset, ours, real), compared};
    }
    compared += real.empty() ? 0 : 1;
  }
  return {"", compared};
}

} // namespace

TEST_CASE("the verdict for exceptions is what the real libgcc does") {
  const CrossCompiler compiler = GENERATE(from_range(compilers_with_frames));
  INFO(compiler.target);
  if (!find_program({std::string(compiler.triple) + "-g++"})) {
    SKIP_TEST(std::string(compiler.triple) + "-g++ is missing");
  }
  const Target& target = *find_target(compiler.target);
  ThrowerScript script(target);
  std::vector<std::string> changes;
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    for (const char* name : {"F0", "F1"}) {
      const guest::BuiltFunction& function =
          script.load(testing::random_program(seed, false), name);
      std::vector<testing::Mutant> tables = testing::mutants_of(target.abi, function);
      tables.push_back({"nothing", function.events});
      for (const testing::Mutant& table : tables) {
        script.describe("run", function, table.events);
        changes.push_back(fmt::format("seed {}, {}: {}", seed, name, table.change));
      }
    }
  }
  const testing::Shell shell;
  build_thrower(shell, compiler.triple);
  const std::string real = ask_libgcc(shell, target, script.text);
  REQUIRE(real.size() == changes.size());
  const testing::CheckedRun checked = testing::run_check(
      {"--", shell.folder() / "thrower", shell.folder() / "script", "register-frame"});
  const std::set<std::string> broken = checked.broken_for("exceptions");
  std::string disagreements;
  for (std::size_t index = 0; index < changes.size(); ++index) {
    const bool crosses = real[index] == 'y';
    if (crosses == broken.contains(fmt::format("registered_{}", index + 1)) ||
        (!crosses && changes[index].ends_with("nothing"))) {
      disagreements += fmt::format("{} {}: libgcc {}\n", index + 1, changes[index],
                                   crosses ? "crosses" : "fails");
    }
  }
  fmt::print("{}: {} tables, of which libgcc fails on {}\n", compiler.target, changes.size(),
             std::ranges::count(real, 'n'));
  CHECK(real.find('n') != std::string::npos);
  CHECK(disagreements == "");
}

TEST_CASE("what --suggest writes passes the real assembler, libgcc and libdw") {
  const CrossCompiler compiler = GENERATE(from_range(compilers_with_frames));
  INFO(compiler.target);
  if (!find_program({std::string(compiler.triple) + "-g++"})) {
    SKIP_TEST(std::string(compiler.triple) + "-g++ is missing");
  }
  const Target& target = *find_target(compiler.target);
  const testing::Shell shell;
  build_thrower(shell, compiler.triple);
  std::size_t suggestions = 0;
  std::size_t rows = 0;
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    for (const char* name : {"F0", "F1"}) {
      ThrowerScript script(target);
      const guest::BuiltFunction& function =
          script.load(testing::random_program(seed, false), name);
      script.describe("run", function, {});
      write_file(shell.folder() / "script", script.text);
      const testing::CheckedRun checked =
          testing::run_check({"--suggest", "--", shell.folder() / "thrower",
                              shell.folder() / "script", "register-frame"});
      INFO("seed " << seed << ", " << name << '\n' << checked.errors);
      if (!checked.broken_for("exceptions").contains("registered_1")) {
        continue; // It makes no call.
      }
      const std::string& suggestion = checked.function("registered_1")->suggestion;
      REQUIRE(suggestion != "");
      const ObjectFile linked(assemble_suggestion(shell, compiler.triple, function, suggestion));
      script.run_linked(function, linked.find_section(".eh_frame")->bytes);
      CHECK(ask_libgcc(shell, target, script.text) == "ny");
      const auto [difference, compared] = libdw_disagreement(linked, function);
      CHECK(difference == "");
      ++suggestions;
      rows += compared;
    }
  }
  CHECK(suggestions != 0);
  if (rows == 0) {
    testing::leave_out("libdw does not know " + target.abi.name);
  }
}

TEST_CASE("code is judged by a record that comes after it ran, on every target") {
  const CrossCompiler compiler = GENERATE(from_range(compilers_with_frames));
  INFO(compiler.target);
  if (!find_program({std::string(compiler.triple) + "-g++"})) {
    SKIP_TEST(std::string(compiler.triple) + "-g++ is missing");
  }
  const Target& target = *find_target(compiler.target);
  const guest::Stub stub{.frame = {.saves = 2, .frame_pointer = true},
                         .body = {{.call = "helper"}}};

  ThrowerScript script(target);
  script.describe("run", script.load({.functions = {{.name = "F0", .code = stub}}}, "F0"), {});
  const testing::Shell shell;
  build_thrower(shell, compiler.triple);
  write_file(shell.folder() / "script", script.text);
  for (const std::string mode : {"perf-map", "jitdump"}) {
    const std::string command = fmt::format(
        "jitrig check --json r -- ./thrower script {} > map; status=$?; xargs rm -f < map; "
        "grep -q '\"name\":\"a name with spaces\".*\"published\":.\"{}\"' r && exit $status",
        mode, mode);
    const bool has_chain = target.abi.elf_machine != EM_MIPS;
    shell.expect(has_chain ? 0 : 4, command, has_chain ? "crosses 1 function" : "no frame chain");
  }
}

TEST_CASE("rows are read as libdw reads them") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const Abi& abi = target->abi;
  INFO(abi.name);
  std::size_t compared = 0;
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    const guest::Guest guest = guest::build_guest(testing::random_program(seed, false), *target);
    const guest::BuiltFunction& function = guest.functions.front();
    for (const testing::Mutant& mutant : testing::mutants_of(abi, function)) {
      const ObjectFile object(object_with(abi, function, mutant.events));
      const auto [difference, rows] = libdw_disagreement(object, function);
      INFO(mutant.change);
      REQUIRE(difference == "");
      compared += rows;
    }
  }
  fmt::print("{}: {} rows\n", abi.name, compared);
  if (compared == 0) {
    testing::leave_out("libdw does not know " + abi.name);
  } else {
    CHECK(compared > 100);
  }
}

} // namespace jitrig
