#include "harness/profiler/perf_data.hpp"

#include "targets/elf_facts.hpp"

#include <linux/perf_event.h>
#include <sys/mman.h>

namespace jitrig {
namespace {

/// The file is in the host's byte order, and so are all the targets that perf can unwind here.
template <typename... Numbers> void append_numbers(Bytes& to, Numbers... numbers) {
  (append_unsigned(to, static_cast<std::uint64_t>(numbers), sizeof numbers, ByteOrder::little),
   ...);
}

void append_padded(Bytes& to, std::string_view text) {
  to.insert(to.end(), text.begin(), text.end());
  to.resize(align_up(to.size() + 1, 8));
}

constexpr std::uint64_t perf_header_size = 104;
constexpr std::uint64_t perf_section_size = 16;
constexpr std::uint64_t perf_attribute_size = sizeof(perf_event_attr) + perf_section_size;
constexpr std::uint64_t perf_data_offset = perf_header_size + perf_attribute_size;

perf_event_attr event_of(const Abi& abi) {
  perf_event_attr event{};
  event.type = PERF_TYPE_SOFTWARE;
  event.size = sizeof event;
  event.config = PERF_COUNT_SW_CPU_CLOCK;
  event.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD |
                      PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.exclude_kernel = event.exclude_callchain_user = 1;
  event.mmap = event.mmap2 = event.mmap_data = event.comm = event.task = event.sample_id_all = 1;
  event.use_clockid = 1;
  event.clockid = CLOCK_MONOTONIC;
  event.sample_regs_user = low_bits(static_cast<unsigned>(elf_facts(abi).perf.order.size()));
  event.sample_stack_user = static_cast<std::uint32_t>(usual_profile(Reader::perf).stack_bytes);
  return event;
}

} // namespace

PerfData::PerfData(const Abi& abi, std::filesystem::path path)
    : abi_(abi), path_(std::move(path)), file_(path_, std::ios::binary) {
  write(Bytes(perf_data_offset));
}

void PerfData::write(ByteView bytes) {
  if (!file_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes))) {
    throw_system_error("cannot write " + path_.string());
  }
}

void PerfData::write_record(std::uint32_t type, std::uint16_t flags, Bytes body) {
  Bytes header;
  append_numbers(header, type, flags,
                 static_cast<std::uint16_t>(sizeof(perf_event_header) + body.size()));
  body.insert(body.begin(), header.begin(), header.end());
  write(body);
  data_size_ += body.size();
}

void PerfData::write_with_identity(std::uint32_t type, std::uint16_t flags, Bytes body,
                                   std::uint32_t pid, Time time) {
  append_numbers(body, pid, pid, time);
  write_record(type, flags, std::move(body));
}

void PerfData::add_exec(std::uint32_t pid, Time time) {
  Bytes body;
  append_numbers(body, pid, pid);
  append_padded(body, "program");
  write_with_identity(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, std::move(body), pid, time);
}

void PerfData::add_fork(std::uint32_t pid, std::uint32_t parent, Time time) {
  Bytes body;
  append_numbers(body, pid, parent, pid, parent, time);
  write_with_identity(PERF_RECORD_FORK, 0, std::move(body), pid, time);
}

void PerfData::add_mapping(std::uint32_t pid, const message::Mapped& mapping) {
  constexpr std::uint64_t page = 4096;
  constexpr std::size_t file_identity_size = 24;
  Bytes body;
  append_numbers(body, pid, pid, mapping.range.begin, align_up(mapping.range.size(), page),
                 mapping.path.empty() ? mapping.range.begin : mapping.offset);
  body.resize(body.size() + file_identity_size);
  append_numbers(body, PROT_READ | (mapping.is_executable ? PROT_EXEC : 0), MAP_PRIVATE);
  append_padded(body, mapping.path.empty() ? "//anon" : mapping.path);
  write_with_identity(PERF_RECORD_MMAP2,
                      PERF_RECORD_MISC_USER |
                          (mapping.is_executable ? 0 : PERF_RECORD_MISC_MMAP_DATA),
                      std::move(body), pid, mapping.time);
}

void PerfData::add_sample(std::uint32_t pid, const message::Profiled& sample,
                          std::uint64_t number) {
  const Address pc = sample.sample.frames.front().pc;
  const std::uint64_t kernel_frames = 0;
  const std::uint64_t width =
      abi_.address_size == 8 ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32;
  Bytes body;
  append_numbers(body, pc, pid, pid, sample.time, number, kernel_frames, width);
  for (const DwarfRegister reg : elf_facts(abi_).perf.order) {
    append_numbers(
        body, reg == PerfRegisters::pc ? pc : sample.registers.get(abi_.slot_of(reg)).value_or(0));
  }
  const std::uint64_t room = align_up(sample.stack.size() + 1, 8);
  append_numbers(body, room);
  body.insert(body.end(), sample.stack.begin(), sample.stack.end());
  body.resize(body.size() + room - sample.stack.size());
  append_numbers(body, std::uint64_t{sample.stack.size()});
  write_record(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, std::move(body));
}

void PerfData::close() {
  constexpr std::uint64_t has_machine_name = 1U << 6U;
  constexpr std::uint64_t none = 0;
  Bytes name;
  append_padded(name, elf_facts(abi_).perf.machine);
  Bytes features;
  append_numbers(features, perf_data_offset + data_size_ + perf_section_size,
                 std::uint64_t{4 + name.size()}, static_cast<std::uint32_t>(name.size()));
  write(features);
  write(name);

  const std::string_view magic = "PERFILE2";
  Bytes header(magic.begin(), magic.end());
  append_numbers(header, perf_header_size, perf_attribute_size, perf_header_size,
                 perf_attribute_size, perf_data_offset, data_size_, none, none, has_machine_name,
                 none, none, none);
  const perf_event_attr event = event_of(abi_);
  file_.seekp(0);
  write(header);
  write({reinterpret_cast<const std::uint8_t*>(&event), sizeof event});
  file_.close();
  if (!file_) {
    throw_system_error("cannot write " + path_.string());
  }
}

} // namespace jitrig
