#include "testing/tiny_program.hpp"

#include <elf.h>

#include <algorithm>

namespace jitrig::testing {
namespace {

constexpr AddressRange tiny_segment{0x400000, TinyProgram::data_address + 0x1000};
constexpr Address tiny_descriptor = 0x400800;

Bytes tiny_headers(const Abi& abi, Address entry) {
  const bool is_64 = abi.address_size == 8;
  const std::size_t word = abi.address_size;
  Bytes bytes{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3};
  const auto put = [&](std::size_t size, std::initializer_list<std::uint64_t> values) {
    for (const std::uint64_t value : values) {
      append_unsigned(bytes, value, size, abi.byte_order);
    }
  };
  put(1, {word / 4, abi.byte_order == ByteOrder::little ? 1U : 2U, EV_CURRENT});
  bytes.resize(EI_NIDENT);
  const std::size_t header_size = is_64 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
  put(2, {ET_EXEC, abi.elf_machine});
  put(4, {EV_CURRENT});
  put(word, {entry, header_size, 0});
  put(4, {abi.elf_flags});
  put(2, {header_size, is_64 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr), 1, 0, 0, 0});

  constexpr std::uint64_t access = PF_R | PF_W | PF_X;
  put(4, {PT_LOAD});
  put(is_64 ? 4 : 0, {access});
  put(word, {0, tiny_segment.begin, tiny_segment.begin, tiny_segment.size(), tiny_segment.size()});
  put(is_64 ? 0 : 4, {access});
  put(word, {0x1000});
  return bytes;
}

} // namespace

Address TinyProgram::mark() {
  const Address address = code_->here();
  code_->nop();
  return address;
}

void TinyProgram::exit_with(std::uint64_t status) {
  code_->load_constant(scratch(0), status);
  code_->system_call(target_.kernel.exit_group, {});
}

void TinyProgram::place(Address address, ByteView bytes) {
  placed_.emplace_back(address, Bytes(bytes.begin(), bytes.end()));
}

std::filesystem::path TinyProgram::write() {
  const Abi& abi = target_.abi;
  Bytes image =
      tiny_headers(abi, abi.has_function_descriptors ? tiny_descriptor : origin | abi.mode_bits);
  image.resize(tiny_segment.size());
  const auto from = [&](Address address) {
    return std::span(image).subspan(address - tiny_segment.begin);
  };
  store_unsigned(from(tiny_descriptor).first(abi.address_size), origin, abi.byte_order);
  std::ranges::copy(code_->finish().bytes, from(origin).begin());
  for (const auto& [address, bytes] : placed_) {
    std::ranges::copy(bytes, from(address).begin());
  }
  std::filesystem::path path = directory_.path() / "guest";
  write_file(path, image, FileMode::executable);
  return path;
}

} // namespace jitrig::testing
