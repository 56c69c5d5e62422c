#include "harness/relay/sysroot.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// Several targets' loaders share a name, such as /lib/ld.so.1, so the header decides.
bool holds_loader(const std::filesystem::path& root, const ObjectFile& executable) {
  try {
    const ObjectFile loader =
        ObjectFile::open(root / std::filesystem::path(executable.interpreter()).relative_path());
    return is_same_machine(loader.abi(), executable.abi());
  } catch (const Error&) {
    return false;
  }
}

} // namespace

bool is_system_library(const std::filesystem::path& file, const std::filesystem::path& sysroot) {
  const auto is_among_libraries_of = [&](const std::filesystem::path& root) {
    std::error_code ignored;
    const std::string within = file.lexically_relative(std::filesystem::canonical(root, ignored));
    return within.starts_with("lib") || within.starts_with("usr/lib");
  };
  return file.filename().string().find(".so") != std::string::npos &&
         (is_among_libraries_of("/") || (!sysroot.empty() && is_among_libraries_of(sysroot)));
}

std::filesystem::path choose_sysroot(const Target& target, const ObjectFile& executable,
                                     const std::filesystem::path& requested) {
  const std::string_view loader = executable.interpreter();
  if (!requested.empty() && (loader.empty() || holds_loader(requested, executable))) {
    return requested;
  }
  // A shell or a test runner may stand before the program that the sysroot is for.
  if (loader.empty() || holds_loader("/", executable)) {
    return {};
  }
  if (!requested.empty()) {
    throw Error(fmt::format("the sysroot {} has no {} for {}", requested.string(), loader,
                            target.abi.name));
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
