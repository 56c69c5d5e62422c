// Every expectation here is read back by readelf or llvm-dwarfdump.

#include "emitters/library/frame_writer.hpp"
#include "emitters/library/object_writer.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"

#include <fmt/core.h>

#include <sstream>

namespace jitrig::emit {
namespace {

using testing::contains;
using EventKind = FrameEvent::Kind;

Function sample_function(const Abi& abi, std::string name, Address address) {
  const std::int64_t word = abi.address_size;
  return {.name = std::move(name),
          .address = address,
          .size = 0x40,
          .file = "x.lua",
          .lines = {{0, 2}, {8, 3}, {0x20, 700, "y.lua"}, {0x30, 1}},
          .events = {{4, EventKind::def_cfa_offset, 0, abi.entry_cfa_offset() + 32},
                     {8, EventKind::offset, 3, -2 * word}}};
}

Bytes written(const Abi& abi, const std::vector<Function>& functions, const Options& options = {}) {
  Bytes object;
  const Error error = write_object(abi.name, functions, options, object);
  REQUIRE(error.message.empty());
  return object;
}

/// What a tool prints of these objects, with each run of blanks as one space.
std::string inspect(std::vector<std::string> command, const std::vector<Bytes>& objects,
                    bool must_accept = true) {
  const TemporaryDirectory folder;
  for (const Bytes& object : objects) {
    command.push_back(folder.path() / std::to_string(command.size()));
    write_file(command.back(), object);
  }
  const ProgramOutput run = run_program({.arguments = command});
  if (must_accept) {
    INFO(run.output);
    CHECK(run.end.succeeded());
    CHECK(run.errors == "");
  }
  std::string text;
  std::istringstream words(run.output + run.errors);
  for (std::string word; words >> word;) {
    text += word + ' ';
  }
  return text;
}

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

std::vector<Bytes> every_shape(const Abi& abi) {
  const std::vector functions{sample_function(abi, "far", 0x900000),
                              sample_function(abi, "first", 0x10000),
                              sample_function(abi, "second", 0x10040)};
  std::vector<Bytes> objects;
  for (const auto type : {ObjectType::relocatable, ObjectType::executable, ObjectType::shared}) {
    for (const auto section : {FrameSection::eh_frame, FrameSection::debug_frame}) {
      for (const std::uint8_t version : {2, 3, 4, 5}) {
        objects.push_back(written(abi, functions,
                                  {.type = type,
                                   .frame_section = section,
                                   .dwarf_version = version,
                                   .directory = type == ObjectType::shared ? "/src" : ""}));
      }
    }
  }
  return objects;
}

Error refusal_of(const char* target, const Function& function, const Options& options = {}) {
  Bytes object{1};
  Error error = write_object(target, {&function, 1}, options, object);
  CHECK(object.empty());
  return error;
}

} // namespace

TEST_CASE("readelf reads every shape of object on every target") {
  for (const Abi* abi : all_abis()) {
    INFO(abi->name);
    const std::vector<Bytes> objects = every_shape(*abi);
    const std::string text =
        inspect({"readelf", "-W", "-hSls", "--debug-dump=info,decodedline,frames"}, objects);
    const std::size_t count = objects.size();
    const int digits = 2 * abi->address_size;
    CHECK(occurrences(text, fmt::format("Class: ELF{}", 8 * abi->address_size)) == count);
    CHECK(occurrences(text, abi->byte_order == ByteOrder::big ? "big endian" : "little endian") ==
          count);
    for (const char* type : {"Type: REL ", "Type: EXEC ", "Type: DYN "}) {
      CHECK(occurrences(text, type) == count / 3);
    }
    CHECK(occurrences(text, fmt::format(".text NOBITS {:0{}x}", 0x10000, digits)) == count);
    CHECK(occurrences(text, fmt::format("{:0{}x} 64 FUNC GLOBAL DEFAULT 1 second",
                                        0x10040 | abi->mode_bits, digits)) == count * 2 / 3);
    CHECK(occurrences(text, fmt::format("{:0{}x} 64 FUNC GLOBAL DEFAULT 1 second",
                                        0x40 | abi->mode_bits, digits)) == count / 3);
    CHECK(occurrences(text, "FILE LOCAL DEFAULT ABS x.lua") == count);
    CHECK(occurrences(text, fmt::format("pc={:0{}x}..{:0{}x}", 0x900000, digits, 0x900040,
                                        digits)) == count);
    CHECK(occurrences(text, fmt::format("DW_CFA_def_cfa_offset: {} ",
                                        abi->entry_cfa_offset() + 32)) == 3 * count);
    CHECK(occurrences(text, fmt::format("at cfa-{} ", 2 * abi->address_size)) == 3 * count);
    for (const char* row : {"x.lua 2 0x10040 ", "x.lua 3 0x10048 ", "y.lua 700 0x10060 ",
                            "x.lua 1 0x10070 ", "x.lua - 0x10080 "}) {
      CHECK(occurrences(text, row) == count);
    }
  }
}

TEST_CASE("llvm-dwarfdump verifies every shape of object on every target") {
  const auto tool = find_program({"llvm-dwarfdump-19", "llvm-dwarfdump"});
  if (!tool) {
    SKIP_TEST("llvm-dwarfdump is not installed");
  }
  std::vector<Bytes> objects;
  for (const Abi* abi : all_abis()) {
    std::ranges::move(every_shape(*abi), std::back_inserter(objects));
  }
  CHECK(occurrences(inspect({*tool, "--verify"}, objects), "No errors.") == objects.size());
  CHECK(occurrences(inspect({*tool, "--lookup=0x10064"}, objects), "y.lua', line 700") ==
        objects.size());

  const Abi& abi = *find_abi("x86_64");
  ElfImage image;
  REQUIRE(!describe_functions(abi, std::vector{sample_function(abi, "f", 0x10000)}, {}, image));
  image.find(".debug_line")->contents.resize(9);
  Bytes damaged;
  write_elf(abi, image, damaged);
  CHECK_THAT(inspect({*tool, "--verify"}, {damaged}, false), contains("Errors detected"));
}

TEST_CASE("each frame event gets an encoding that holds it") {
  const Bytes breg{0x77, 0x08};
  Function function{.name = "f", .address = 0x1000, .size = 0x20000};
  const std::vector<std::pair<FrameEvent, std::string>> cases{
      {{0, EventKind::def_cfa, 6, 16}, "DW_CFA_def_cfa: r6 (rbp) ofs 16"},
      {{63, EventKind::def_cfa, 6, -16},
       "advance_loc: 63 to 000000000000103f DW_CFA_def_cfa_sf: r6 (rbp) ofs -16"},
      {{127, EventKind::def_cfa_offset, 0, -8},
       "advance_loc1: 64 to 000000000000107f DW_CFA_def_cfa_offset_sf: -8"},
      {{383, EventKind::def_cfa_register, 7},
       "advance_loc2: 256 to 000000000000117f DW_CFA_def_cfa_register: r7"},
      {{0x1017f, EventKind::offset, 3, 8},
       "advance_loc4: 65536 to 000000000001117f DW_CFA_offset_extended_sf: r3 (rbx) at cfa+8"},
      {{0x1017f, EventKind::offset, 67, -2048}, "offset_extended: r67 (xmm16) at cfa-2048"},
      {{0x1017f, EventKind::val_offset, 3, -8}, "DW_CFA_val_offset: r3 (rbx) is cfa-8"},
      {{0x1017f, EventKind::val_offset, 3, 1024}, "DW_CFA_val_offset_sf: r3 (rbx) is cfa+1024"},
      {{0x1017f, EventKind::in_register, 3, 12}, "DW_CFA_register: r3 (rbx) in r12"},
      {{0x1017f, EventKind::remember_state}, "DW_CFA_remember_state"},
      {{0x1017f, EventKind::def_cfa_expression, 0, 0, breg}, "def_cfa_expression (DW_OP_breg7"},
      {{0x1017f, EventKind::restore_state}, "DW_CFA_restore_state"},
      {{0x1017f, EventKind::def_cfa_offset, 0, 4099}, "DW_CFA_def_cfa_offset: 4099"},
      {{0x1017f, EventKind::expression, 3, 0, breg}, "DW_CFA_expression: r3 (rbx) (DW_OP_breg7"},
      {{0x1017f, EventKind::val_expression, 3, 0, breg}, "val_expression: r3 (rbx) (DW_OP_breg7"},
      {{0x1017f, EventKind::restore, 3, -1}, "DW_CFA_restore: r3"},
      {{0x1017f, EventKind::restore, 67}, "DW_CFA_restore_extended: r67"},
      {{0x1017f, EventKind::same_value, 12}, "DW_CFA_same_value: r12"},
      {{0x1017f, EventKind::undefined, 16}, "DW_CFA_undefined: r16"},
      {{0x1017f, EventKind::args_size, 0, 32}, "DW_CFA_GNU_args_size: 32"},
      {{0x1017f, EventKind::escape, 0, 0, {0x8d, 0x05}}, "DW_CFA_offset: r13 (r13) at cfa-40"}};
  for (const auto& [event, listing] : cases) {
    function.events.push_back(event);
  }
  const Function odd{.name = "odd",
                     .address = 0x40000,
                     .size = 4,
                     .events = {{1, EventKind::offset, 3, -13}},
                     .is_signal_frame = true,
                     .return_column = 15};
  const Function bare{.name = "bare", .address = 0x50000, .size = 4, .has_rows = false};
  for (const auto section : {FrameSection::eh_frame, FrameSection::debug_frame}) {
    const std::string text =
        inspect({"readelf", "--debug-dump=frames"},
                {written(*find_abi("x86_64"), {function, odd, bare}, {.frame_section = section})});
    for (const auto& [event, listing] : cases) {
      CHECK_THAT(text, contains(listing));
    }
    CHECK_THAT(text, contains("r3 (rbx) at cfa-13"));
    CHECK_THAT(text, contains("S\""));
    CHECK_THAT(text, contains("Return address column: 15"));
    CHECK_THAT(text, contains("r15 (r15) at cfa-8"));
    CHECK(occurrences(text, " FDE ") == 2);
  }
}

TEST_CASE("text-relative addresses widen when the code is far apart") {
  const Abi& abi = *find_abi("aarch64");
  const Options options{.type = ObjectType::relocatable, .text_relative = true};
  const auto frames = [&](Address second) {
    return inspect({"readelf", "--debug-dump=frames"},
                   {written(abi,
                            {sample_function(abi, "a", 0x7000'0000'0000),
                             sample_function(abi, "b", 0x7000'0000'0000 + second)},
                            options)});
  };
  // readelf ignores the base, so it shows the distance from .text.
  CHECK_THAT(frames(0x100), contains("Augmentation data: 23"));
  CHECK_THAT(frames(0x100), contains("pc=0000000000000100..0000000000000140"));
  CHECK_THAT(frames(0x2'0000'0000), contains("pc=0000000200000000..0000000200000040"));

  Bytes table;
  CHECK_THAT(write_frame_table(abi, std::vector{sample_function(abi, "a", 0x2'0000'0000)},
                               {.addressing = FrameAddressing::pc_relative}, table)
                 .message,
             contains("over 2 GiB from its unwind table"));
}

TEST_CASE("only a Thumb function's symbol has the mode bit") {
  const Abi& abi = *find_abi("thumb");
  std::vector functions{sample_function(abi, "t", 0x10001), sample_function(abi, "a", 0x10040)};
  functions[1].mode_bits = 0;
  const std::string text =
      inspect({"readelf", "-WSs", "--debug-dump=frames"}, {written(abi, functions)});
  CHECK_THAT(text, contains(".text NOBITS 00010000"));
  CHECK_THAT(text, contains("00010001 64 FUNC GLOBAL DEFAULT 1 t "));
  CHECK_THAT(text, contains("00010040 64 FUNC GLOBAL DEFAULT 1 a "));
  CHECK_THAT(text, contains("00010000 0 NOTYPE LOCAL DEFAULT 1 $t"));
  CHECK_THAT(text, contains("00010040 0 NOTYPE LOCAL DEFAULT 1 $a"));
  CHECK_THAT(text, contains("pc=00010000..00010040"));
}

TEST_CASE("PowerPC objects have descriptors and local entry points") {
  Function function = sample_function(*find_abi("ppc64"), "f", 0x10000);
  function.descriptor = {.address = 0x20000, .toc = 0x28000};
  const std::string old_abi =
      inspect({"readelf", "-Ws", "-x.opd"}, {written(*find_abi("ppc64"), {function})});
  CHECK_THAT(old_abi, contains("0000000000010000 64 FUNC GLOBAL DEFAULT 1 .f "));
  CHECK_THAT(old_abi, contains("0000000000020000 24 FUNC GLOBAL DEFAULT 2 f "));
  CHECK_THAT(old_abi, contains("0x00020000 00000000 00010000 00000000 00028000"));

  function.descriptor.reset();
  function.local_entry_offset = 8;
  CHECK_THAT(inspect({"readelf", "-Ws"}, {written(*find_abi("ppc64le"), {function})}),
             contains("[<localentry>: 8]"));
}

TEST_CASE("long names and line tables outgrow no buffer") {
  Function function{.name = std::string(70000, 'n'), .address = 0x1000, .size = 0x400000};
  for (std::uint32_t i = 0; i < 300; ++i) {
    function.lines.push_back(
        {i * i * 7, i % 2 == 0 ? 5 * i : 0x7fffffff - i, fmt::format("f{}.c", i)});
  }
  const std::string text = inspect({"readelf", "-Ws", "--debug-dump=decodedline"},
                                   {written(*find_abi("mips"), {function})});
  CHECK(occurrences(text, function.name) == 1);
  for (const Line& line : function.lines) {
    CHECK(occurrences(text, fmt::format("{} {} {:#x} ", line.file, line.line, 0x1000 + line.at)) ==
          1);
  }
}

TEST_CASE("the writer refuses what it cannot represent") {
  const Function good = sample_function(*find_abi("i386"), "f", 0x1000);
  const auto refusal = [&](auto change) {
    Function function = good;
    change(function);
    return refusal_of("i386", function).message;
  };
  const auto refusal_of_events = [&](const std::vector<FrameEvent>& events) {
    return refusal([&](Function& function) { function.events = events; });
  };
  CHECK(refusal_of("vax", good).code == ErrorCode::unknown_target);
  CHECK(refusal_of("i386", good, {.dwarf_version = 6}).code == ErrorCode::bad_option);
  CHECK(
      refusal_of("i386", good, {.frame_section = FrameSection::debug_frame, .text_relative = true})
          .code == ErrorCode::bad_option);
  CHECK_THAT(refusal([](Function& f) { f.name.clear(); }), contains("no name"));
  CHECK_THAT(refusal([](Function& f) { f.file[1] = 0; }), contains("zero byte"));
  CHECK_THAT(refusal([](Function& f) { f.size = 0; }), contains("size"));
  CHECK_THAT(refusal([](Function& f) { f.address = 0xfffffff0; }), contains("address space"));
  CHECK_THAT(refusal([](Function& f) { f.mode_bits = 1; }), contains("mode bits"));
  CHECK_THAT(refusal([](Function& f) { f.descriptor = FunctionDescriptor{}; }),
             contains("no function descriptors"));
  CHECK_THAT(refusal([](Function& f) { f.local_entry_offset = 12; }), contains("local entry"));
  CHECK(refusal([](Function& f) { f.lines[2].at = 4; }) ==
        "function 'f': at offset 4, the lines are out of order");
  CHECK_THAT(refusal([](Function& f) { f.lines[3].at = f.size; }), contains("past"));
  CHECK_THAT(refusal([](Function& f) { f.file.clear(); }), contains("no file"));
  CHECK_THAT(refusal([](Function& f) { f.events[1].at = 0; }), contains("out of order"));
  CHECK_THAT(refusal_of_events({{0x41}}), contains("past"));
  CHECK_THAT(refusal_of_events({{0, EventKind::offset, 3, INT64_MIN}}), contains("too large"));
  CHECK_THAT(refusal_of_events({{0, EventKind::restore_state}}), contains("no remember_state"));
  CHECK_THAT(refusal_of_events({{0, EventKind::window_save}}), contains("no register windows"));
  CHECK_THAT(refusal_of_events({{0, EventKind::negate_ra_state}}), contains("does not sign"));
  CHECK_THAT(refusal_of_events({{0, EventKind::expression}}), contains("empty"));
  CHECK_THAT(refusal_of_events({{0, EventKind::def_cfa_expression, 0, 0, {0x30}},
                                {0, EventKind::def_cfa_offset}}),
             contains("only def_cfa"));

  Bytes object;
  CHECK_THAT(write_object("i386", std::vector{good, good}, {}, object).message,
             contains("overlaps"));
  CHECK(write_object("i386", {}, {}, object).code == ErrorCode::bad_function);
}

namespace {

using PlaceKind = VariableLocation::Kind;

const SourceType int_type{.name = "int", .size = 4};
extern const SourceType node_type;
const SourceType link_type{.kind = SourceType::Kind::pointer, .pointee = &node_type};
const SourceType node_type{.kind = SourceType::Kind::structure,
                           .name = "node",
                           .size = 16,
                           .members = {{"key", &int_type, 0}, {"next", &link_type, 8}}};

/// With all that this version of DWARF can hold.
Function source_function(const Abi& abi, std::uint8_t version, Address address) {
  Function function = sample_function(abi, fmt::format("f{:x}", address), address);
  function.scopes = {{.ranges = {{4, 0x40}}}};
  function.variables = {
      {"head", &node_type, {{0, PlaceKind::in_memory, abi.stack_pointer, 8}}, 0, true},
      {"moving", &int_type, {{4, PlaceKind::in_register, 3}, {8}, {12, PlaceKind::in_register, 5}}},
      {"answer", &int_type, {{0, PlaceKind::constant, 0, 42}}, 1},
      {"gone", &link_type}};
  if (version >= 3) {
    function.scopes.push_back({"outer", 1, {{8, 0x10}, {0x20, 0x30}}, 3});
    function.scopes.push_back({"inner", 2, {{0x24, 0x28}}, 700, "z.lua"});
    function.variables.push_back({"slot", &int_type, {{8, PlaceKind::in_frame, 0, -24}}, 2, true});
  }
  if (version >= 4) {
    function.variables[1].locations.push_back({0x20, PlaceKind::constant, 0, 0x01010101});
  }
  return function;
}

} // namespace

TEST_CASE("llvm-dwarfdump and readelf accept scopes and variables on every target") {
  if (!find_program({"llvm-dwarfdump-19"})) {
    SKIP_TEST("llvm-dwarfdump-19 is missing");
  }
  const std::uint8_t version = GENERATE(2, 3, 4, 5);
  std::vector<Bytes> objects;
  for (const Abi* abi : all_abis()) {
    objects.push_back(
        written(*abi,
                {source_function(*abi, version, 0x10000), source_function(*abi, version, 0x10040),
                 source_function(*abi, version, 0x20000)},
                {.dwarf_version = version}));
  }
  INFO(int{version});
  CHECK_THAT(inspect({"llvm-dwarfdump-19", "--verify"}, objects), !contains("warning"));
  inspect({"readelf", "--debug-dump=info,loc,Ranges"}, objects);
  const std::string text = inspect({"llvm-dwarfdump-19", "--debug-info"}, objects);
  const auto is_in_each = [&](const std::string& part) {
    return occurrences(text, part) == 3 * objects.size();
  };
  CHECK(is_in_each("DW_AT_name (\"gone\")"));
  CHECK(occurrences(text, "1004c, 0x") == objects.size());
  CHECK(occurrences(text, "2a 00 00 00 )") + occurrences(text, "00 00 00 2a )") ==
        3 * objects.size());
  CHECK(is_in_each("DW_AT_call_file (\"z.lua\") DW_AT_call_line (700)") == (version >= 3));
  CHECK(is_in_each("DW_OP_fbreg -24") == (version >= 3));
  CHECK(is_in_each("DW_OP_implicit_value 0x4 0x01 0x01 0x01 0x01") == (version >= 4));
}

TEST_CASE("the writer refuses scopes, variables and handlers that no reader could use") {
  const Abi& abi = *find_abi("x86_64");
  const auto refusal = [&](auto spoil, std::uint8_t version = 4) {
    Function function = source_function(abi, 4, 0x10000);
    spoil(function);
    Bytes object;
    return write_object(abi.name, {&function, 1}, {.dwarf_version = version}, object).message;
  };
  SourceType endless = node_type;
  endless.members = {{"self", &endless, 0}};
  CHECK(refusal([](Function&) {}) == "");
  CHECK_THAT(refusal([](Function&) {}, 2), contains("scope 2") && contains("needs DWARF 3"));
  CHECK_THAT(refusal([](Function&) {}, 3), contains("'moving'") && contains("needs DWARF 4"));
  CHECK_THAT(refusal([](Function& it) { it.scopes[2].ranges[0].begin = 0x1c; }),
             contains("outside its parent"));
  CHECK_THAT(refusal([](Function& it) { it.scopes[1].parent = 3; }), contains("come before"));
  CHECK_THAT(refusal([](Function& it) { it.scopes[2].parent = 1; }), contains("overlap"));
  CHECK_THAT(refusal([](Function& it) { it.scopes[1].call_line = 0; }), contains("needs the line"));
  CHECK_THAT(refusal([](Function& it) { it.variables[0].scope = 4; }), contains("that exists"));
  CHECK_THAT(refusal([&](Function& it) { it.variables[0].type = &endless; }),
             contains("holds itself"));
  CHECK_THAT(refusal([](Function& it) { it.variables[1].type = &node_type; }),
             contains("larger than its register"));
  CHECK_THAT(refusal([](Function& it) { it.handlers = {{{4, 12}, 32}, {{8, 16}, 32}}; }),
             contains("none in common"));
  CHECK_THAT(refusal([](Function& it) { it.handlers = {{{4, 12}, 32}, {{4, 12}, 36}}; }),
             contains("the same landing pad"));
}

} // namespace jitrig::emit
