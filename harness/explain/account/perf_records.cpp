#include "harness/explain/account/perf_records.hpp"

namespace jitrig {
namespace {

/// Empty if it is not known to be.
std::string why_clock_is_wrong(const Jitdump& jitdump, bool is_in_future, bool is_monotonic) {
  if (jitdump.has_cpu_stamps()) {
    return is_monotonic
               ? "the jitdump's header says that its stamps count the CPU's cycles, but they "
                 "are of CLOCK_MONOTONIC"
               : "";
  }
  return is_in_future
             ? "its load's stamp is not of CLOCK_MONOTONIC, so perf takes it to come after "
               "every sample"
             : "";
}

} // namespace

const PerfRecords::Process& PerfRecords::process_of(Id id) const {
  const auto found = processes_.find(id);
  if (found == processes_.end()) {
    throw Error("the evidence is damaged: a record names no process");
  }
  return found->second;
}

Id PerfRecords::family_of(Id process) const { return process_of(process).family; }

void PerfRecords::add(const record::Process& process) {
  const Id family = process.parent != 0 ? family_of(process.parent) : process.id;
  processes_[process.id] = {process, family};
  by_pid_[{family, process.pid}] = process.id;
}

void PerfRecords::add(const record::JitdumpPart& part) {
  Jitdump& jitdump = jitdumps_.try_emplace(part.file, abi_, "the jitdump", on_fault_).first->second;
  jitdump.truncation = Severity::warning;
  if (part.is_rest) {
    rests_[part.file] = part;
  }
  if (part.is_rest || part.offset > jitdump.offset()) {
    return;
  }
  const Id family = family_of(part.process);
  const Time earliest = process_of(family).start.time;
  for (Publication& publication :
       jitdump.read(clipped(part.bytes, jitdump.offset() - part.offset), false)) {
    // A child may write to its parent's file.
    const auto writer = by_pid_.find({family, publication.pid});
    // A stamp outside the program's life is of some other clock.
    const bool is_monotonic = earliest <= publication.stamp && publication.stamp <= part.time;
    const bool is_exact = is_monotonic && !jitdump.has_cpu_stamps();
    const Time time = is_exact ? publication.stamp : part.time;
    if (publication.why_lost.empty()) {
      publication.why_lost =
          part.number != process_of(part.process).start.pid
              ? "the jitdump's name has another number than its process, so perf ignores it"
          : writer == by_pid_.end()
              ? "its load has the pid of no process that ran it"
              : why_clock_is_wrong(jitdump, publication.stamp > part.time, is_monotonic);
    }
    records_.push_back({std::move(publication),
                        writer != by_pid_.end() ? writer->second : part.process, time, is_exact});
  }
}

void PerfRecords::close() {
  for (const auto& [file, rest] : rests_) {
    if (Jitdump& jitdump = jitdumps_.at(file); jitdump.offset() == rest.offset) {
      jitdump.read(rest.bytes, true);
    }
  }
  jitdumps_.clear();
}

void PerfRecords::add(record::MapLines lines) {
  for (Publication& line : lines.lines) {
    records_.push_back({std::move(line), lines.process, lines.time});
  }
}

void PerfRecords::add_unmapping(Id process, AddressRange range, Time time) {
  records_.push_back({.publication = {.address = range.begin, .size = range.size()},
                      .process = process,
                      .time = time,
                      .is_unmapping = true});
}

bool PerfRecords::is_seen_by(const PerfRecord& record, Id process) const {
  Time fork = end_of_time;
  while (process != record.process && process != 0) {
    const record::Process& start = process_of(process).start;
    fork = start.time;
    process = start.parent;
  }
  return process != 0 && (record.time <= fork || !record.is_time_exact);
}

} // namespace jitrig
