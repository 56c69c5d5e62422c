#include "harness/check/sysroot.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// Several targets' loaders share a name, such as /lib/ld.so.1, so the header decides.
bool holds_loader(const std::filesystem::path& root, const ObjectFile& executable) {
  try {
    const ObjectFile loader =
        ObjectFile::open(root / std::filesystem::path(executable.interpreter()).relative_path());
    const Abi& wanted = executable.abi();
    return loader.abi().elf_machine == wanted.elf_machine &&
           loader.abi().byte_order == wanted.byte_order &&
           loader.abi().address_size == wanted.address_size;
  } catch (const Error&) {
    return false;
  }
}

} // namespace

std::filesystem::path choose_sysroot(const Target& target, const ObjectFile& executable,
                                     const std::filesystem::path& requested) {
  const std::string_view loader = executable.interpreter();
  if (!requested.empty()) {
    if (!std::filesystem::is_directory(requested)) {
      throw Error(fmt::format("the sysroot {} is not a folder", requested.string()));
    }
    if (!loader.empty() && !holds_loader(requested, executable)) {
      throw Error(fmt::format("the sysroot {} has no {} for {}", requested.string(), loader,
                              target.abi.name));
    }
    return std::filesystem::absolute(requested);
  }
  if (loader.empty() || holds_loader("/", executable)) {
    return {};
  }
  const Toolchain& debian = target.toolchain;
  if (std::filesystem::path cross = "/usr/" + debian.debian_triple;
      !debian.debian_triple.empty() && holds_loader(cross, executable)) {
    return cross;
  }
  throw Error(fmt::format("the program needs {}: {}give --sysroot", loader,
                          debian.debian_triple.empty() ? ""
                                                       : fmt::format("install libc6-{}-cross, or ",
                                                                     debian.debian_architecture)));
}

} // namespace jitrig
