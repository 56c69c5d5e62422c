#include "harness/object/byte_reader.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/descriptors/descriptor_table.hpp"

#include <fmt/core.h>

#include <sstream>

namespace jitrig {
namespace {

constexpr std::uint32_t max_descriptor_offset = 1U << 30U;

std::uint32_t descriptor_number(std::string_view text, std::uint32_t limit) {
  const std::string digits = to_lower(text.substr(text.starts_with('+') ? 1 : 0));
  const std::optional<std::uint64_t> value =
      digits.starts_with("0x") ? parse_unsigned(digits.substr(2), 16) : parse_unsigned(digits);
  if (!value || *value > limit) {
    throw MalformedData(fmt::format("'{}' is not a number from 0 to {}", text, limit));
  }
  return static_cast<std::uint32_t>(*value);
}

using DescriptorFields = std::map<std::string, std::string>;

DescriptorFields read_descriptor_fields(std::span<const std::string> words) {
  const std::vector<std::string> keys{"size", "return", "arguments", "live", "handler"};
  DescriptorFields fields;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    const std::string key = to_lower(word.substr(0, equals));
    if (equals == std::string::npos || std::ranges::count(keys, key) == 0) {
      throw MalformedData(
          fmt::format("'{}' is no field; the nearest is '{}=...'", word, nearest(key, keys)));
    }
    if (!fields.emplace(key, word.substr(equals + 1)).second) {
      throw MalformedData(fmt::format("'{}' is given twice", key));
    }
  }
  return fields;
}

StackDescriptor descriptor_from_fields(const DescriptorFields& fields) {
  const auto slots = [&](const char* key, std::uint32_t otherwise) {
    return fields.contains(key) ? descriptor_number(fields.at(key), max_descriptor_slots)
                                : otherwise;
  };
  StackDescriptor descriptor{.size = slots("size", 0), .arguments = slots("arguments", 0)};
  if (descriptor.size == 0) {
    throw MalformedData("a descriptor needs 'size=', of at least 1 slot");
  }
  descriptor.return_slot = slots("return", descriptor.size - 1);
  descriptor.live.resize(descriptor.size + descriptor.arguments);
  if (fields.contains("live") && !fields.at("live").empty()) {
    for (const std::string_view bit : split(fields.at("live"), ',')) {
      descriptor.live[descriptor_number(bit, descriptor.size + descriptor.arguments - 1)] = true;
    }
  }
  if (fields.contains("handler")) {
    descriptor.handler = descriptor_number(fields.at("handler"), max_descriptor_offset);
  }
  return descriptor;
}

} // namespace

DescriptorFile::DescriptorFile(std::string_view text, const std::string& name) {
  text.remove_prefix(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
  std::size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    std::istringstream stream{std::string(line)};
    std::vector<std::string> words;
    for (std::string word; stream >> word && !word.starts_with('#');) {
      words.push_back(word);
    }
    try {
      read_line(words);
    } catch (const MalformedData& error) {
      throw Error(printable(fmt::format("{}:{}: {}", name, number, error.what())));
    }
  }
}

void DescriptorFile::read_line(const std::vector<std::string>& words) {
  if (words.empty()) {
    return;
  }
  const std::string first = to_lower(words.front());
  const std::string second = words.size() == 2 ? to_lower(words.back()) : "";
  const std::size_t plus = first.rfind('+');
  if (first == "stack" && (second == "down" || second == "up")) {
    layout_.grows_up = second == "up";
  } else if (first == "reserved" && !second.empty()) {
    layout_.reserved = descriptor_number(second, max_descriptor_offset);
  } else if (plus != std::string::npos && plus != 0) {
    StackDescriptor descriptor =
        descriptor_from_fields(read_descriptor_fields(std::span(words).subspan(1)));
    descriptor.return_address = descriptor_number(first.substr(plus), max_descriptor_offset);
    descriptors_[words.front().substr(0, plus)].push_back(std::move(descriptor));
  } else {
    throw MalformedData(
        "a line must be 'stack down', 'stack up', 'reserved BYTES' or 'FUNCTION+OFFSET size=...'");
  }
}

DescriptorTable DescriptorFile::table_for(const ObjectFile& object) const {
  std::vector<StackDescriptor> placed;
  for (const FunctionSymbol& function : object.functions()) {
    const auto found = descriptors_.find(function.name);
    if (found == descriptors_.end()) {
      continue;
    }
    for (StackDescriptor descriptor : found->second) {
      descriptor.return_address += function.range.begin;
      if (descriptor.handler) {
        *descriptor.handler += function.range.begin;
      }
      placed.push_back(std::move(descriptor));
    }
  }
  return {layout_, std::move(placed)};
}

std::string DescriptorFile::line_for(const StackDescriptor& descriptor, std::string_view function,
                                     Address start) {
  return fmt::format("{}+{} {}\n", function, descriptor.return_address - start,
                     describe(descriptor, start));
}

std::string DescriptorFile::header_for(const StackLayout& layout) {
  return fmt::format("stack {}\nreserved {}\n", layout.grows_up ? "up" : "down", layout.reserved);
}

} // namespace jitrig
