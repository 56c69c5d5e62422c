#include "harness/check/object_saver.hpp"

#include "harness/support/files.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// QEMU's own object declares 128 MiB of text.
constexpr std::uint64_t max_saved_code = std::uint64_t{1} << 24U;

class ObjectSaver final : public CheckExtension {
public:
  explicit ObjectSaver(std::filesystem::path folder) : folder_(std::move(folder)) {
    if (std::error_code error; !std::filesystem::create_directories(folder_, error) && error) {
      throw Error(fmt::format("cannot create {}: {}", folder_.string(), error.message()));
    }
  }

  void start(Engine& engine, Watcher& /*watcher*/, const LaunchOptions& /*launch*/) override {
    memory_ = &engine;
  }

  void on_registration(const Registration& registration) override {
    const std::string stem = fmt::format("{:04}", registration.number);
    write_file(folder_ / (stem + (registration.module ? ".elf" : ".bin")), registration.bytes);
    if (registration.module) {
      save_code(*registration.module, stem);
      not_yet_run_[registration.module.get()] = stem;
    }
  }

  // Some JITs register an object before they write its code.
  void on_first_visit(const Site& site, Machine& /*machine*/) override {
    if (const auto waiting = not_yet_run_.extract(site.function->module.get())) {
      save_code(*waiting.key(), waiting.mapped());
    }
  }

private:
  void save_code(const Module& module, const std::string& stem) const {
    const ObjectSection* text = module.object.find_section(".text");
    if (text != nullptr && text->bytes.empty() && text->range.size() != 0) {
      const Address begin = text->range.begin;
      write_file(
          folder_ / (stem + ".text.bin"),
          read_readable(*memory_, {begin, begin + std::min(text->range.size(), max_saved_code)}));
    }
  }

  std::filesystem::path folder_;
  Memory* memory_ = nullptr;
  std::map<const Module*, std::string> not_yet_run_;
};

} // namespace

std::unique_ptr<CheckExtension> make_object_saver(const std::filesystem::path& folder) {
  return std::make_unique<ObjectSaver>(folder);
}

} // namespace jitrig
