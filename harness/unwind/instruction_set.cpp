#include "harness/unwind/instruction_set.hpp"

#include "harness/object/object_file.hpp"
#include "targets/elf_facts.hpp"
#include "targets/target.hpp"

namespace jitrig {

Decoder& decoder_for(const ObjectFile& object) {
  const ElfFacts& facts = elf_facts(object.abi());
  const ObjectSection* attributes = facts.decoder_for_attributes != nullptr
                                        ? object.find_section(facts.attributes_section)
                                        : nullptr;
  Decoder* own = attributes != nullptr
                     ? facts.decoder_for_attributes(
                           object.abi(), {reinterpret_cast<const char*>(attributes->bytes.data()),
                                          attributes->bytes.size()})
                     : nullptr;
  return own != nullptr ? *own : target_of(object.abi()).shared_decoder();
}

} // namespace jitrig
