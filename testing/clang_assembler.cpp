#include "testing/clang_assembler.hpp"

#include "harness/support/error.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"

#include <fmt/format.h>

namespace jitrig::testing {
namespace {

void run_assembly_tool(std::vector<std::string> arguments, const TemporaryDirectory& directory) {
  const ProgramOutput result =
      run_program({.arguments = std::move(arguments), .directory = directory.path()});
  if (!result.end.succeeded()) {
    throw Error(result.errors);
  }
}

std::string nearby_address(Address value, Address here) {
  const auto distance = static_cast<std::int64_t>(value - here);
  return fits_signed(distance, 22) ? fmt::format(".{:+}", distance) : fmt::format("{:#x}", value);
}

std::string effect_text(const Abi& abi, const Effect& effect, Address here) {
  const auto name = [&](Slot slot) { return slot == no_slot ? "?" : abi.registers[slot].name; };
  const std::string to = name(effect.to) + '=';
  const std::string offset = effect.value != 0 ? fmt::format("{:+}", effect.value) : "";
  const std::string memory =
      fmt::format("[{}{}{}]:{}", name(effect.base),
                  effect.index != no_slot ? '+' + name(effect.index) : "", offset, effect.size);
  switch (effect.kind) {
  case Effect::Kind::add_constant:
    return to + name(effect.from) + offset;
  case Effect::Kind::set_constant:
    return to + nearby_address(static_cast<Address>(effect.value), here);
  case Effect::Kind::add:
    return to + name(effect.from) + '+' + name(effect.index);
  case Effect::Kind::subtract:
    return to + name(effect.from) + '-' + name(effect.index);
  case Effect::Kind::set_bits:
    return fmt::format("{}{}&{}|{:#x}", to, name(effect.from),
                       static_cast<std::int64_t>(effect.keep), effect.value);
  case Effect::Kind::load:
    return to + memory;
  case Effect::Kind::store:
    return memory + '=' + name(effect.from);
  case Effect::Kind::compute:
    return to + "f()";
  case Effect::Kind::opaque:
    break;
  }
  return to + '?';
}

std::string instruction_text(const Abi& abi, const Instruction& instruction, Address here) {
  static constexpr std::array flows{"", "jump", "call", "ret", "syscall", "trap"};
  static constexpr std::array slots{"", "delayed", "delayed-if-taken", "annulled"};
  std::vector<std::string> words{
      instruction.effects_known ? "" : "unknown", instruction.conditional ? "if" : "",
      flows.at(static_cast<std::size_t>(instruction.flow)),
      instruction.target ? nearby_address(*instruction.target, here) : "",
      slots.at(static_cast<std::size_t>(instruction.delay_slot))};
  for (const Effect& effect : instruction.effects) {
    words.push_back(effect_text(abi, effect, here));
  }
  std::erase(words, "");
  return join(words, " ");
}

template <typename Line> std::vector<std::string> texts_of(const std::vector<Line>& lines) {
  std::vector<std::string> texts;
  texts.reserve(lines.size());
  for (const Line& line : lines) {
    texts.push_back(line.text);
  }
  return texts;
}

} // namespace

bool has_clang_and_lld() { return find_program({"clang-19"}) && find_program({"ld.lld-19"}); }

std::vector<Bytes> assemble_with_clang(const Target& target, const std::vector<std::string>& texts,
                                       const std::string& preamble) {
  // A table after the code gives the end of each text.
  std::string source = preamble + "\n.Lstart:\n";
  std::string table = ".data\n";
  for (std::size_t index = 0; index < texts.size(); ++index) {
    source += fmt::format("{}\n.Lend{}:\n", texts[index], index);
    table += fmt::format(".4byte .Lend{} - .Lstart\n", index);
  }
  const TemporaryDirectory directory;
  write_file(directory.path() / "code.s", source + table);
  write_file(directory.path() / "script",
             fmt::format("SECTIONS {{ . = {}; .text : {{ *(.text) }} .data : {{ *(.data) }} "
                         "/DISCARD/ : {{ *(.MIPS.* .reginfo .got) }} }}",
                         snippet_origin));
  std::vector<std::string> clang{"clang-19", "-c", "code.s"};
  clang.insert(clang.end(), target.toolchain.clang_flags.begin(),
               target.toolchain.clang_flags.end());
  run_assembly_tool(clang, directory);
  run_assembly_tool({"ld.lld-19", "-T", "script", "--oformat=binary", "code.o", "-o", "code"},
                    directory);

  const Bytes image = read_file(directory.path() / "code");
  const ByteView ends = ByteView(image).last(4 * texts.size());
  std::vector<Bytes> pieces;
  std::size_t begin = 0;
  for (std::size_t index = 0; index < texts.size(); ++index) {
    const std::size_t end = load_unsigned(ends.subspan(4 * index, 4), target.abi.byte_order);
    pieces.emplace_back(image.data() + begin, image.data() + end);
    begin = end;
  }
  return pieces;
}

void check_encodings(const Target& target, const std::string& preamble,
                     const std::vector<Encoding>& encodings) {
  if (!has_clang_and_lld()) {
    SKIP_TEST("needs clang-19 and lld-19");
  }
  const std::vector<Bytes> expected = assemble_with_clang(target, texts_of(encodings), preamble);
  Address address = snippet_origin;
  for (std::size_t index = 0; index < encodings.size(); ++index) {
    INFO(target.abi.name << ": " << encodings[index].text);
    const auto assembler = target.assembler(address);
    encodings[index].operation(*assembler);
    CHECK(to_hex(assembler->finish().bytes) == to_hex(expected[index]));
    address += expected[index].size();
  }
}

void check_decodings(const Target& target, const std::string& preamble,
                     const std::vector<Decoding>& decodings) {
  if (!has_clang_and_lld()) {
    SKIP_TEST("needs clang-19 and lld-19");
  }
  const std::vector<Bytes> code = assemble_with_clang(target, texts_of(decodings), preamble);
  const auto decoder = target.decoder();
  Address address = snippet_origin | target.abi.mode_bits;
  for (std::size_t index = 0; index < decodings.size(); ++index) {
    INFO(target.abi.name << ": " << decodings[index].text);
    const std::optional<Instruction> instruction = decoder->decode(code[index], address);
    REQUIRE(instruction);
    CHECK(instruction->size == code[index].size());
    CHECK(instruction_text(target.abi, *instruction, address) == decodings[index].meaning);
    CHECK_FALSE(decoder->decode(ByteView(code[index]).first(code[index].size() - 1), address));
    address += code[index].size();
  }
}

void check_listings(const Target& target, const std::string& preamble,
                    const std::vector<std::string>& texts) {
  if (!has_clang_and_lld()) {
    SKIP_TEST("needs clang-19 and lld-19");
  }
  const std::vector<Bytes> code = assemble_with_clang(target, texts, preamble);
  for (std::size_t index = 0; index < texts.size(); ++index) {
    CHECK(target.shared_decoder().disassemble(code[index], 0).value_or("") == texts[index]);
  }
}

} // namespace jitrig::testing
