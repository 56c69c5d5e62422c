// An x86-64 JIT whose right tables an exception may fail to reach. With "interleaved", one table's
// code lies between two functions of another. With "by-hand FILE", it maps a library itself. With a
// last argument of "throw", it throws through the code.
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

extern "C" void __register_frame(const void*);

namespace {

using Code = void (*)(void (*)());

bool throws;

void callback() {
  if (throws) {
    throw 0;
  }
}

void call(void* code) {
  try {
    reinterpret_cast<Code>(code)(callback);
  } catch (int) {
  }
}

void publish(const std::vector<char*>& functions) {
  struct [[gnu::packed]] Fde {
    std::uint32_t length = sizeof(Fde) - 4, cie_pointer = 0;
    char* start = nullptr;
    std::uint64_t size = 5;
    std::uint8_t rows[8] = {0x41, 0x0e, 16, 0x43, 0x0e, 8};
  };
  auto& table =
      *new std::string("\x14\0\0\0\0\0\0\0\1\0\1\x78\x10\x0c\7\x08\x90\1\0\0\0\0\0\0", 24);
  for (char* function : functions) {
    std::memcpy(function, "\x50\xff\xd7\x58\xc3", 5); // push rax; call rdi; pop rax; ret
    const Fde fde{.cie_pointer = static_cast<std::uint32_t>(table.size() + 4), .start = function};
    table.append(reinterpret_cast<const char*>(&fde), sizeof fde);
  }
  __register_frame(table.append(4, '\0').data());
}

} // namespace

int main(int count, char** words) {
  const std::string mode = words[1];
  throws = words[count - 1] == std::string("throw");
  if (mode == "by-hand") {
    auto* file = static_cast<char*>(
        mmap(nullptr, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(words[2], O_RDONLY), 0));
    call(file + reinterpret_cast<Elf64_Ehdr*>(file)->e_entry);
  } else if (mode == "by-loader") {
    call(dlsym(dlopen(words[2], RTLD_NOW), "subject"));
  } else {
    auto* page = static_cast<char*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    publish({page, page + 32});
    publish({page + (mode == "interleaved" ? 16 : 48)});
    for (const int offset : {0, mode == "interleaved" ? 16 : 48, 32}) {
      call(page + offset);
    }
  }
}
