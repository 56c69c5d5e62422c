#include "harness/engine/remote/description.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

constexpr int max_include_depth = 4;
constexpr std::uint64_t max_register_bits = 1U << 20U;

std::optional<std::string_view> attribute_of(std::string_view tag, std::string_view name) {
  for (std::size_t at = tag.find(name); at != tag.npos; at = tag.find(name, at + 1)) {
    const std::string_view rest = tag.substr(at + name.size());
    if (at > 0 && tag[at - 1] <= ' ' && (rest.starts_with("=\"") || rest.starts_with("='"))) {
      return rest.substr(2, rest.find(rest[1], 2) - 2);
    }
  }
  return std::nullopt;
}

bool add_described(std::string_view tag, std::vector<DescribedRegister>& registers) {
  const auto name = attribute_of(tag, "name");
  const auto bits = parse_unsigned(attribute_of(tag, "bitsize").value_or(""));
  const auto number = parse_unsigned(attribute_of(tag, "regnum").value_or(""));
  if (!name || !bits || *bits > max_register_bits) {
    return false;
  }
  const unsigned following = registers.empty() ? 0 : registers.back().number + 1;
  registers.push_back(
      {std::string(*name), static_cast<unsigned>(number.value_or(following)), (*bits + 7) / 8});
  return true;
}

bool read_document(const DocumentSource& source, std::string_view annex, int depth,
                   std::vector<DescribedRegister>& registers) {
  const std::optional<std::string> document = source(annex);
  if (!document || depth > max_include_depth) {
    return false;
  }
  for (std::string_view rest = *document; rest.find('<') != rest.npos;) {
    rest.remove_prefix(rest.find('<'));
    const std::size_t end = rest.starts_with("<!--") ? rest.find("-->") : rest.find('>');
    if (end == rest.npos) {
      return false;
    }
    const std::string_view tag = rest.substr(0, end);
    rest.remove_prefix(end);
    if (tag.starts_with("<reg") && !add_described(tag, registers)) {
      return false;
    }
    if (tag.starts_with("<xi:include") &&
        !read_document(source, attribute_of(tag, "href").value_or(""), depth + 1, registers)) {
      return false;
    }
  }
  return true;
}

} // namespace

std::string write_description(const EngineBinding& binding) {
  std::string xml = fmt::format("<?xml version=\"1.0\"?>\n"
                                "<!DOCTYPE target SYSTEM \"gdb-target.dtd\">\n"
                                "<target version=\"1.0\">\n<architecture>{}</architecture>\n",
                                binding.gdb_architecture);
  std::vector<std::string_view> features;
  for (const RemoteRegister& reg : binding.registers) {
    if (!reg.feature.empty() && std::ranges::find(features, reg.feature) == features.end()) {
      features.emplace_back(reg.feature);
    }
  }
  for (const std::string_view feature : features) {
    xml += fmt::format("<feature name=\"{}\">\n", feature);
    for (std::size_t number = 0; number < binding.registers.size(); ++number) {
      if (const RemoteRegister& reg = binding.registers[number]; reg.feature == feature) {
        xml += fmt::format("<reg name=\"{}\" bitsize=\"{}\" type=\"{}\" regnum=\"{}\"/>\n",
                           reg.name, reg.bits, reg.type, number);
      }
    }
    xml += "</feature>\n";
  }
  return xml + "</target>\n";
}

std::vector<DescribedRegister> read_description(const DocumentSource& source) {
  std::vector<DescribedRegister> registers;
  if (!read_document(source, "target.xml", 0, registers)) {
    return {};
  }
  std::ranges::stable_sort(registers, {}, &DescribedRegister::number);
  return registers;
}

} // namespace jitrig
