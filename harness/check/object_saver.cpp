#include "harness/check/object_saver.hpp"

#include "harness/support/files.hpp"
#include "harness/support/outputs.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// If the file has a name that an object could be given.
void require_earlier_object(const std::filesystem::path& path) {
  const std::string name = path.filename();
  const std::size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  const std::string_view ending = std::string_view(name).substr(digits);
  if (digits >= 4 && (ending == ".elf" || ending == ".text.bin")) {
    require_replaceable(path, "a saved object", [&](std::string_view /*contents*/) {
      const auto object =
          ObjectFile::open_if_elf(path.parent_path() / (name.substr(0, digits) + ".elf"));
      return object && !object->is_linked_program();
    });
  }
}

class ObjectSaver final : public CheckExtension {
public:
  explicit ObjectSaver(std::filesystem::path folder) : folder_(std::move(folder)) {
    if (std::error_code error; !std::filesystem::create_directories(folder_, error) && error) {
      throw Error(fmt::format("cannot create {}: {}", folder_.string(), error.message()));
    }
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      require_earlier_object(entry.path());
    }
  }

  void configure(CheckSettings& settings, const CheckOptions& /*options*/) override {
    settings.keeps_text = true;
  }

  void on_record(const Record& record) override {
    if (const auto* refused = std::get_if<record::RefusedObject>(&record)) {
      // Nothing tells an earlier one of these from a user's file.
      std::filesystem::path path = path_of(++count_, ".bin");
      for (int copy = 2;
           std::filesystem::exists(path) && read_file(path, max_object_size) != refused->bytes;
           ++copy) {
        path = path_of(count_, fmt::format(".{}.bin", copy));
      }
      write_file(path, refused->bytes);
    } else if (const auto* added = std::get_if<record::Unit>(&record);
               added != nullptr && added->unit->origin == Origin::jit_interface) {
      const ObjectFile& object = added->unit->object;
      write_file(path_of(++count_, ".elf"), object.bytes());
      if (const ObjectSection* text = object.find_section(".text");
          text != nullptr && text->bytes.empty() && text->range.size() != 0) {
        lacking_text_[added->id] = count_;
      }
    } else if (const auto* code = std::get_if<record::UnitCode>(&record);
               code != nullptr && lacking_text_.contains(code->unit) && !code->pieces.empty()) {
      // It comes at registration, and again when the code first runs.
      write_file(path_of(lacking_text_[code->unit], ".text.bin"), code->pieces.front().bytes);
    }
  }

private:
  std::filesystem::path path_of(std::size_t number, std::string_view ending) const {
    return folder_ / fmt::format("{:04}{}", number, ending);
  }

  std::filesystem::path folder_;
  std::size_t count_ = 0;
  std::map<Id, std::size_t> lacking_text_;
};

} // namespace

std::unique_ptr<CheckExtension> make_object_saver(const std::filesystem::path& folder) {
  return std::make_unique<ObjectSaver>(folder);
}

} // namespace jitrig
