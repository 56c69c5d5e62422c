// The library's handlers, as the real C++ runtime of each target reads them.

#include "emitters/library/frame_writer.hpp"
#include "targets/assembler.hpp"
#include "targets/engine_binding.hpp"
#include "testing/oracle/shell.hpp"

#include <fmt/ranges.h>

namespace jitrig {
namespace {

/// No table holds these by chance, so the test can put symbols in their places.
constexpr std::array<Address, 4> stand_ins{0x5a5a5a10, 0x5a5a5a20, 0x5a5a5a30, 0x5a5a5a40};
constexpr std::array<const char*, 4> stood_for{"generated_code", "__gxx_personality_v0", "_ZTIi",
                                               "_ZTId"};

struct Catcher {
  Bytes code{};
  emit::Function function{};
};

/// As handlers.cc describes it. It catches int and double, and cleans up after the rest.
Catcher make_catcher(const Target& target, const std::string& exception,
                     const std::string& selector) {
  using Kind = emit::ExceptionHandler::Kind;
  const Abi& abi = target.abi;
  const std::unique_ptr<Assembler> code = target.assembler(stand_ins[0]);
  const RegisterRoles& roles = code->roles();
  const DwarfRegister value = roles.scratch[0];
  const DwarfRegister callee = roles.scratch[1];
  FrameRequest request{.calls = true, .saves = roles.integer_saves, .locals = 16};
  request.saves.insert(request.saves.end(), roles.floating_saves.begin(),
                       roles.floating_saves.end());
  const auto local = [&](int index) {
    return MemoryOperand{code->locals().base, code->locals().offset + index * abi.address_size};
  };
  code->prologue(request);
  code->receive_argument();
  code->store_word(value, local(0));
  for (const DwarfRegister reg : roles.integer_saves) {
    code->load_constant(reg, 0x777);
  }
  code->load_word(callee, {value, 0});
  const std::uint64_t call = code->offset();
  code->call_register(callee);
  const emit::OffsetRange calls{call, code->offset()};
  code->receive_result();
  code->pass_result();
  code->leave_and_return();

  const std::uint64_t pad = code->offset();
  const Label cleans_up = code->new_label();
  code->store_word(abi.find_register(exception).value(), local(1));
  code->add_constant(value, abi.find_register(selector).value(), 0);
  code->branch_if_zero(value, cleans_up);
  code->pass_result();
  code->leave_and_return();
  code->bind(cleans_up);
  code->load_word(value, local(0));
  code->store_word(value, {value, 2 * abi.address_size});
  code->load_word(callee, {value, abi.address_size});
  code->load_word(value, local(1));
  code->pass_argument();
  code->call_register(callee);
  code->illegal_instruction();
  const AssembledCode assembled = code->finish();
  return {assembled.bytes,
          {.name = "catcher",
           .address = stand_ins[0],
           .size = assembled.bytes.size(),
           .events = assembled.events,
           .handlers = {{calls, pad, Kind::catch_type, stand_ins[2]},
                        {calls, pad, Kind::catch_type, stand_ins[3]},
                        {calls, pad, Kind::clean_up}}}};
}

/// Hands the table to libgcc, which spares building the library for each target. The code follows
/// all the rest, since libgcc keeps one range for each table.
std::string publish_by_table(const Abi& abi, const Catcher& catcher) {
  Bytes table;
  REQUIRE(
      !emit::write_frame_table(abi, {&catcher.function, 1}, {.personality = stand_ins[1]}, table));
  std::string directives;
  for (ByteView rest = table; !rest.empty();) {
    const auto* const symbol = std::ranges::find(
        stand_ins, load_unsigned(rest.first(std::min<std::size_t>(rest.size(), abi.address_size)),
                                 abi.byte_order));
    directives += symbol == stand_ins.end() ? fmt::format(".byte {}\n", rest.front())
                                            : fmt::format(".{}byte {}\n", abi.address_size,
                                                          stood_for.at(symbol - stand_ins.begin()));
    rest = rest.subspan(symbol == stand_ins.end() ? 1 : abi.address_size);
  }
  return fmt::format(R"(asm(R"asm(.globl generated_code, generated_table
      .pushsection .generated, "ax"; .balign 16; generated_code: .byte {}
      .section .data; .balign 16; generated_table: {} .popsection)asm");
      extern "C" char generated_code[], generated_table[];
      extern "C" void __register_frame(void*);
      std::uintptr_t publish() {{
        __register_frame(generated_table);
        return reinterpret_cast<std::uintptr_t>(generated_code);
      }})",
                     fmt::join(catcher.code, ","), directives);
}

/// The code goes to `ADDRESS`, which may be far from the heap and from the C++ runtime.
std::string publish_by_library(const Abi& abi, const Catcher& catcher) {
  std::string events;
  for (const FrameEvent& event : catcher.function.events) {
    events += fmt::format("{{{}, {}, {}, {}}},", event.at, static_cast<int>(event.kind), event.reg,
                          event.value);
  }
  const emit::ExceptionHandler& first = catcher.function.handlers.front();
  return fmt::format(
      R"(#include <jitrig/emit.h>
      #include <sys/mman.h>
      std::uintptr_t publish() {{
        const unsigned char bytes[] = {{{0}}};
        const jitrig_event events[] = {{{1}}};
        const jitrig_handler handlers[] = {{
            {{{2}, JITRIG_CATCH_TYPE, std::uintptr_t(&typeid(int))}},
            {{{2}, JITRIG_CATCH_TYPE, std::uintptr_t(&typeid(double))}}, {{{2}, JITRIG_CLEAN_UP}}}};
        void* code = mmap((void*)ADDRESS, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        std::memcpy(code, bytes, sizeof bytes);
        const jitrig_function function{{
            .name = "catcher", .address = std::uintptr_t(code) | {3}, .size = sizeof bytes,
            .events = events, .event_count = sizeof events / sizeof *events}};
        const jitrig_details details{{.handlers = handlers, .handler_count = 3}};
        const jitrig_options options{{JITRIG_IN_PROCESS}};
        jitrig_registration* registration = nullptr;
        for (int round = 0; round < 2; ++round) {{
          jitrig_unregister(registration);
          if (jitrig_register_detailed(&function, &details, 1, &options, &registration) != JITRIG_OK) {{
            std::puts(jitrig_error_message());
          }}
        }}
        return function.address;
      }})",
      fmt::join(catcher.code, ","), events,
      fmt::format("{{{}, {}}}, {}", first.calls.begin, first.calls.end, first.landing_pad),
      abi.mode_bits);
}

constexpr const char* all_handled = "100 1 2 passed cleanups 1, sum 6, product 24\n";

} // namespace

TEST_CASE("the C++ runtime catches and cleans up in generated code on each target") {
  const auto [triple, exception, selector] = GENERATE(table<std::string, std::string, std::string>({
      {"x86_64-linux-gnu", "rax", "rdx"},
      {"i686-linux-gnu", "eax", "edx"},
      {"aarch64-linux-gnu", "x0", "x1"},
      {"powerpc-linux-gnu", "r3", "r4"},
      {"powerpc64-linux-gnu", "r3", "r4"},
      {"powerpc64le-linux-gnu", "r3", "r4"},
      {"mips-linux-gnu", "a0", "a1"},
      {"mipsel-linux-gnu", "a0", "a1"},
      {"mips64el-linux-gnuabi64", "a0", "a1"},
      {"riscv64-linux-gnu", "a0", "a1"},
      {"s390x-linux-gnu", "r6", "r7"},
      {"sparc64-linux-gnu", "i0", "i1"},
  }));
  INFO(triple);
  if (!find_program({triple + "-g++"})) {
    SKIP_TEST(triple + "-g++ is missing");
  }
  const Target& target = *find_target(triple);
  const testing::Shell shell;
  write_file(shell.folder() / "generated.h",
             publish_by_table(target.abi, make_catcher(target, exception, selector)));
  shell.must(triple + "-g++ -O2 -static -I. $SOURCES/handlers.cc -o p");
  shell.expect(0, target.engines().qemu_program + " ./p", all_handled);
}

TEST_CASE("the library serves ARM's unwinder, wherever the code lies", "[long]") {
  const std::string compiler = "arm-linux-gnueabihf-g++";
  if (!find_program({compiler})) {
    SKIP_TEST(compiler + " is missing");
  }
  const testing::Shell shell;
  const std::string source = shell_quote(testing::source_directory().string());
  shell.must(fmt::format("cmake -S {} -B b -DJITRIG_BUILD_PROGRAM=OFF -DCMAKE_UNITY_BUILD=ON "
                         "-DCMAKE_BUILD_TYPE=None -DJITRIG_WERROR=ON -DCMAKE_CXX_COMPILER={}; "
                         "cmake --build b",
                         source, compiler));
  for (const auto& [name, flags] : {std::pair{"arm", "-static -DADDRESS=0xa0000000"},
                                    {"thumb", "-DADDRESS=0"},
                                    {"thumb", "-static-libgcc -DADDRESS=0x90000000"}}) {
    const Target& target = *find_target(name);
    write_file(shell.folder() / "generated.h",
               publish_by_library(target.abi, make_catcher(target, "r0", "r1")));
    shell.must(fmt::format("{} -O2 -I. -I{}/emitters/library/include $SOURCES/handlers.cc "
                           "b/libjitrig-emit.a -o p {}",
                           compiler, source, flags));
    shell.expect(0, "jitrig check -- ./p", all_handled);
  }
}

TEST_CASE("the library's handlers work in this process's kind, and `check` finds them clean") {
  const Target& target = *find_target("x86_64");
  const testing::Shell shell;
  write_file(shell.folder() / "generated.h",
             publish_by_library(target.abi, make_catcher(target, "rax", "rdx")));
  shell.build_with_library("-I. -DADDRESS=0 $SOURCES/handlers.cc -o p");
  shell.expect(0, "jitrig check -- ./p", all_handled);
}

} // namespace jitrig
