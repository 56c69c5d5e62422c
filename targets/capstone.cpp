#include "targets/capstone.hpp"

#include <stdexcept>

namespace jitrig {

void Capstone::start() {
  if (const cs_err error = cs_open(architecture_, static_cast<cs_mode>(mode_), &handle_);
      error != CS_ERR_OK) {
    throw std::runtime_error(std::string("cannot start Capstone: ") + cs_strerror(error));
  }
  cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
  instruction_ = cs_malloc(handle_);
}

Capstone::~Capstone() {
  if (handle_ != 0) {
    cs_free(instruction_, 1);
    cs_close(&handle_);
  }
}

const cs_insn* Capstone::decode(ByteView code, Address address) {
  if (handle_ == 0) {
    start();
  }
  const std::uint8_t* bytes = code.data();
  std::size_t size = code.size();
  return cs_disasm_iter(handle_, &bytes, &size, &address, instruction_) ? instruction_ : nullptr;
}

std::optional<std::string> Capstone::text(ByteView code, Address address) {
  const cs_insn* instruction = decode(code, address);
  if (instruction == nullptr) {
    return std::nullopt;
  }
  std::string text = instruction->mnemonic;
  if (instruction->op_str[0] != '\0') {
    text.append(" ").append(instruction->op_str);
  }
  return text;
}

} // namespace jitrig
