#include "harness/runner/guest_layout.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

constexpr std::size_t instructions_around_stop = 4;

std::optional<std::uint64_t> parse_offset(std::string_view text) {
  return text.starts_with("0x") ? parse_unsigned(text.substr(2), 16) : parse_unsigned(text);
}

} // namespace

std::optional<SourceLine> parse_source_line(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) {
    return std::nullopt;
  }
  const auto line = parse_unsigned(text.substr(colon + 1));
  return line ? std::optional(SourceLine{std::string(text.substr(0, colon)), *line}) : std::nullopt;
}

void GuestLayout::begin_action(std::size_t action) {
  const auto place = [&](const auto* copy) {
    if (copy != nullptr) {
      for (const std::string& object : copy->objects) {
        placed_by_[object] = action;
      }
    }
  };
  place(std::get_if<guest::Register>(&plan_.program.actions.at(action)));
  place(std::get_if<guest::Load>(&plan_.program.actions.at(action)));
}

const guest::BuiltFunction* GuestLayout::function_at(Address address) const {
  const auto placed = [&](const guest::BuiltFunction& function) {
    const auto found = placed_by_.find(function.object);
    return found == placed_by_.end() ? std::nullopt : std::optional(found->second);
  };
  const guest::BuiltFunction* newest = nullptr;
  for (const guest::BuiltFunction& function : guest_.functions) {
    if (function.range().contains(abi().without_mode(address)) &&
        (newest == nullptr || placed(function) > placed(*newest))) {
      newest = &function;
    }
  }
  return newest;
}

bool GuestLayout::is_jit_code(Address address) const {
  const guest::BuiltFunction* found = function_at(address);
  return found != nullptr && found->role == guest::Role::jit;
}

const guest::BuiltFunction& GuestLayout::function(const std::string& name) const {
  if (const guest::BuiltFunction* found = guest_.find_function(name)) {
    return *found;
  }
  throw Error(fmt::format("the guest has no function '{}'", printable(name)));
}

Address GuestLayout::address_of(const std::string& position) const {
  if (const guest::BuiltFunction* found = guest_.find_function(position)) {
    return found->address;
  }
  if (const auto source = parse_source_line(position)) {
    for (const guest::BuiltFunction& candidate : guest_.functions) {
      for (const emit::Line& row : candidate.lines) {
        if (row.line == source->line &&
            (row.file.empty() ? candidate.file : row.file) == source->file) {
          return candidate.address + row.at;
        }
      }
    }
    throw Error(fmt::format("the guest has no code for {}", printable(position)));
  }
  const std::size_t plus = position.rfind('+');
  const auto offset = parse_offset(std::string_view(position).substr(plus + 1));
  const guest::BuiltFunction& base = function(offset ? position.substr(0, plus) : position);
  if (*offset >= base.size) {
    throw Error(fmt::format("{} lies past the function's {}", printable(position),
                            counted(base.size, "byte")));
  }
  return base.address + *offset;
}

std::string GuestLayout::source_text(const SourceLine& line) const {
  if (const auto file = guest_.sources.find(line.file); file != guest_.sources.end()) {
    const std::vector<std::string_view> lines = split(file->second, '\n');
    if (line.line >= 1 && line.line <= lines.size()) {
      return std::string(lines[line.line - 1]);
    }
  }
  throw Error(fmt::format("the guest has no source for {}:{}", printable(line.file), line.line));
}

std::string GuestLayout::describe(Address address) const {
  const guest::BuiltFunction* found = function_at(address);
  return found == nullptr
             ? fmt::format("{:#x}", address)
             : fmt::format("{}+{}", found->name, abi().without_mode(address) - found->address);
}

std::vector<std::uint64_t>
GuestLayout::instruction_offsets(const guest::BuiltFunction& function) const {
  if (!function.instruction_offsets.empty()) {
    return function.instruction_offsets;
  }
  const auto decoder = guest_.target->decoder();
  std::vector<std::uint64_t> offsets;
  for (std::uint64_t offset = 0; offset < function.code.size();) {
    const auto instruction =
        decoder->decode(ByteView(function.code).subspan(offset), function.entry() + offset);
    if (!instruction) {
      break;
    }
    offsets.push_back(offset);
    offset += instruction->size;
  }
  return offsets;
}

std::string GuestLayout::disassembly_around(Address address) const {
  const guest::BuiltFunction* found = function_at(address);
  if (found == nullptr) {
    return {};
  }
  const std::uint64_t stop = abi().without_mode(address) - found->address;
  const std::vector<std::uint64_t> offsets = instruction_offsets(*found);
  const auto middle =
      static_cast<std::size_t>(std::ranges::lower_bound(offsets, stop) - offsets.begin());
  const auto decoder = guest_.target->decoder();
  std::string text;
  for (std::size_t i = middle - std::min(middle, instructions_around_stop);
       i < offsets.size() && i <= middle + instructions_around_stop; ++i) {
    const std::uint64_t end = i + 1 < offsets.size() ? offsets[i + 1] : found->code.size();
    const ByteView bytes = ByteView(found->code).subspan(offsets[i], end - offsets[i]);
    text += fmt::format(
        "{} {:#x} {}+{:<4} {}\n", offsets[i] == stop ? "=>" : "  ", found->address + offsets[i],
        found->name, offsets[i],
        decoder->disassemble(bytes, found->entry() + offsets[i])
            .value_or(to_hex(bytes.first(std::min(bytes.size(), max_instruction_size)))));
  }
  return text;
}

} // namespace jitrig
