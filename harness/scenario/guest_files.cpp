#include "harness/object/object_file.hpp"
#include "harness/scenario/directives.hpp"
#include "harness/scenario/scenario.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/support/outputs.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/descriptors/descriptor_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

namespace jitrig {

namespace {

constexpr std::size_t max_object_file_name = 100;

std::uint64_t listed_size(const Abi& abi, Decoder& decoder, const guest::BuiltFunction& function,
                          std::uint64_t offset) {
  const std::uint64_t left = function.size - offset;
  if (!function.instruction_offsets.empty()) {
    const auto next = std::ranges::upper_bound(function.instruction_offsets, offset);
    return next == function.instruction_offsets.end() ? left : *next - offset;
  }
  const std::optional<Instruction> decoded =
      decoder.decode(ByteView(function.code).subspan(offset), function.entry() + offset);
  return std::min<std::uint64_t>(decoded ? decoded->size : abi.instruction_alignment, left);
}

std::string function_listing(const Abi& abi, Decoder& decoder,
                             const guest::BuiltFunction& function) {
  std::string text =
      fmt::format("{}:  # {}, {}\n", printable(function.name), counted(function.size, "byte"),
                  function.role == guest::Role::jit ? "in the object " + printable(function.object)
                                                    : "in the executable");
  auto event = function.events.begin();
  auto line = function.lines.begin();
  for (std::uint64_t offset = 0; offset < function.size;) {
    for (; event != function.events.end() && event->at <= offset; ++event) {
      text += fmt::format("{:42}.cfi_{}\n", "", scenario::directive_text(abi, *event));
    }
    for (; line != function.lines.end() && line->at <= offset; ++line) {
      text += fmt::format("  # {}:{}\n", printable(function.file), line->line);
    }
    const ByteView code = ByteView(function.code).subspan(offset);
    const std::uint64_t size = listed_size(abi, decoder, function, offset);
    text += fmt::format("  {:#010x} {:<6} {:<21} {}\n", function.address + offset,
                        fmt::format("+{}", offset), to_hex(code.first(size)),
                        decoder.disassemble(code, function.entry() + offset).value_or("?"));
    offset += size;
  }
  return text;
}

std::string descriptors_as_text(const Guest& guest) {
  std::string text = DescriptorFile::header_for(guest::managed_stack_layout(guest.target->abi));
  for (const guest::BuiltFunction& function : guest.functions) {
    for (const StackDescriptor& descriptor : function.stack_descriptors) {
      text += DescriptorFile::line_for(descriptor, function.name, function.address);
    }
  }
  return text;
}

void make_folders(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) {
    throw Error(fmt::format("cannot create {}: {}", printable(path.string()), error.message()));
  }
}

/// An object's name is the user's text, which must not choose the folder or replace another file.
std::string object_file_name(std::string name, std::set<std::string>& taken) {
  name.resize(std::min(name.size(), max_object_file_name));
  std::ranges::replace_if(
      name,
      [](unsigned char each) { return each < 0x80 && std::isalnum(each) == 0 && each != '-'; },
      '_');
  std::string unique = name;
  for (int copy = 2; !taken.insert(unique).second; ++copy) {
    unique = fmt::format("{}.{}", name, copy);
  }
  return unique + ".elf";
}

/// That of the guest in the folder; empty if it has none. It names the sources that came with it.
std::string earlier_listing(const std::filesystem::path& directory) {
  std::error_code ignored;
  const std::optional<ObjectFile> guest = ObjectFile::open_if_elf(directory / "guest");
  if (!guest || !guest->find_symbol("interpreter") ||
      !guest->find_symbol("__jit_debug_descriptor") ||
      !std::filesystem::is_regular_file(directory / "listing.txt", ignored)) {
    return {};
  }
  std::string listing = read_text_file(directory / "listing.txt");
  return listing.find("\ninterpreter:  # ") != std::string::npos ? listing : "";
}

/// Whether a source's name leads to a file in the folder that is none of the others.
bool is_writable_source(const std::filesystem::path& name) {
  if (name.empty() || name.is_absolute() || !name.has_filename() || name == ".") {
    return false;
  }
  const std::filesystem::path first = *name.begin();
  return first != ".." && first != "guest" && first != "objects" && first != "listing.txt" &&
         first != "descriptors.txt";
}

} // namespace

std::string guest_listing(const Guest& guest) {
  const std::unique_ptr<Decoder> decoder = guest.target->decoder();
  std::vector<std::string> parts;
  for (const guest::BuiltFunction& function : guest.functions) {
    parts.push_back(function_listing(guest.target->abi, *decoder, function));
  }
  return join(parts, "\n");
}

void write_guest_files(const Guest& guest, const std::filesystem::path& directory) {
  std::map<std::filesystem::path, std::string> files;
  const auto add = [&](const std::filesystem::path& name, const auto& contents) {
    files[name].assign(contents.begin(), contents.end());
  };
  add("guest", guest.elf);
  std::set<std::string> taken;
  for (const guest::BuiltObject& object : guest.objects) {
    add("objects/" + object_file_name(object.name, taken), object.bytes);
  }
  if (guest.runtime) {
    add("descriptors.txt", descriptors_as_text(guest));
  }
  for (const auto& [file, text] : guest.sources) {
    if (const auto name = std::filesystem::path(file).lexically_normal();
        is_writable_source(name)) {
      add(name, text);
    }
  }
  add("listing.txt", guest_listing(guest));

  const std::string listing = earlier_listing(directory);
  for (const auto& file : files) {
    require_replaceable(directory / file.first, "a guest's file", [&](std::string_view old) {
      const bool is_listed =
          listing.find("  # " + printable(file.first.string()) + ':') != std::string::npos;
      return old == file.second || (is_writable_source(file.first) ? is_listed : !listing.empty());
    });
  }
  make_folders(directory / "objects");
  for (const auto& [name, contents] : files) {
    make_folders((directory / name).parent_path());
    write_file(directory / name, contents, name == "guest" ? FileMode::executable : FileMode::data);
  }
}

} // namespace jitrig
