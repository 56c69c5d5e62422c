#include "emitters/library/host.hpp"

#include <jitrig/emit.hpp>

#include <bit>
#include <link.h>
#include <sys/auxv.h>

// The linker puts this at the ELF header of the program or library that holds us.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] const std::uint8_t __ehdr_start[];

namespace jitrig::emit {

const Abi* host_abi() {
  static const Abi* const abi = []() -> const Abi* {
    const std::uint8_t* header = __ehdr_start;
    if (header == nullptr) {
      return nullptr;
    }
    constexpr std::size_t machine_offset = 18;
    constexpr auto order =
        std::endian::native == std::endian::big ? ByteOrder::big : ByteOrder::little;
    const auto machine = load_unsigned({header + machine_offset, 2}, order);
    return find_abi(static_cast<std::uint16_t>(machine), sizeof(void*), order);
  }();
  return abi;
}

bool is_part_of_executable() {
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(__ehdr_start);
  return header != nullptr &&
         reinterpret_cast<std::uintptr_t>(header) + header->e_phoff == getauxval(AT_PHDR);
}

std::string_view host_target() {
  return host_abi() != nullptr ? std::string_view(host_abi()->name) : "";
}

std::optional<DwarfRegister> find_register(std::string_view target, std::string_view name) {
  const Abi* abi = find_abi(target);
  return abi != nullptr ? abi->find_register(name) : std::nullopt;
}

} // namespace jitrig::emit
