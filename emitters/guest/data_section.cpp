#include "emitters/guest/data_section.hpp"

namespace jitrig::guest {

Address DataSection::begin_table() {
  bytes_.resize(align_up(bytes_.size(), 8));
  return here();
}

Address DataSection::add(ByteView bytes) {
  const Address address = begin_table();
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  return address;
}

void DataSection::add_word(std::uint64_t value) { add_number(value, abi_.address_size); }

void DataSection::add_word(Later value) {
  fill_later(here(), abi_.address_size, std::move(value));
  add_word(0);
}

void DataSection::add_number(std::uint64_t value, std::size_t size) {
  append_unsigned(bytes_, value, size, abi_.byte_order);
}

void DataSection::fill_later(Address address, std::size_t size, Later value) {
  gaps_.push_back({address - base_, size, std::move(value)});
}

Bytes DataSection::finish() {
  for (const Gap& gap : gaps_) {
    store_unsigned(std::span(bytes_).subspan(gap.offset, gap.size), gap.value(), abi_.byte_order);
  }
  return std::move(bytes_);
}

} // namespace jitrig::guest
