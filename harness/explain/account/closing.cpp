// What the account does after the last record: it gives each of perf's records the code that it
// describes, and has each function judged and reported in turn.

#include "harness/explain/account/account.hpp"
#include "harness/explain/advice/frame_chain.hpp"
#include "harness/explain/conventions.hpp"
#include "harness/explain/coverage.hpp"
#include "harness/explain/diagnosis.hpp"
#include "harness/explain/other_readers.hpp"
#include "harness/explain/parameter_checks.hpp"
#include "harness/explain/pattern.hpp"
#include "harness/explain/stubs.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/descriptors/descriptor_unwinder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

void locate_finding(const FunctionRecord& function, Finding& finding) {
  const CodeUnit& unit = *function.unit;
  finding.producer = unit.producer();
  finding.is_generated = unit.is_generated();
  finding.is_in_system_library = unit.is_system_library && finding.real_reader.empty();
  finding.place = unit.is_generated() ? "" : unit.name_by_offset(function.range.begin);
  // Reading a library's lines takes long, and is not worth it for a warning. A caller's chain
  // becomes one.
  if (!finding.offsets.empty() && finding.severity != Severity::warning &&
      (function.is_chosen || !is_about_chain(finding))) {
    std::tie(finding.source, finding.line) =
        unit.object.source_at(function.range.begin + finding.offsets.front());
  }
}

/// They are not chosen then, but a backtrace from chosen code may cross them.
void leave_out_system_libraries(Result& result) {
  std::set<std::string> libraries;
  for (const Finding& finding : result.findings) {
    if (finding.is_in_system_library && finding.severity != Severity::warning) {
      libraries.insert(finding.producer);
    }
  }
  std::erase_if(result.findings, std::mem_fn(&Finding::is_in_system_library));
  if (!libraries.empty()) {
    const std::vector<std::string> names(libraries.begin(), libraries.end());
    result.leave_unchecked(
        fmt::format("callers in {}, whose faults --no-system-libraries leaves out",
                    join_first(names)),
        names);
  }
}

/// Generated units are numbered, so a shorter name comes first.
auto place_in_report(const FunctionRecord& function) {
  const CodeUnit& unit = *function.unit;
  return std::tuple<bool, const std::string&, std::size_t, const std::string&, Address>(
      !unit.is_generated(), unit.path, unit.name.size(), unit.name, function.range.begin);
}

} // namespace

CodeFunction Account::describe(const Publication& publication) const {
  return {.unit = empty_units_.at(publication.origin),
          .name = publication.name,
          .range = publication.range(target_.abi)};
}

std::vector<CodeFunction> Account::named_in_records(bool only_idle) const {
  std::vector<CodeFunction> named;
  for (const PerfRecord& record : records_.all()) {
    if (!record.is_unmapping && !(only_idle && record.has_run)) {
      named.push_back(describe(record.publication));
    }
  }
  return named;
}

void Account::attach(Attachment attachment, std::map<const PerfRecord*, Entry*>& entries) {
  const Publication& publication = attachment.record->publication;
  const CodeFunction described = describe(publication);
  Entry* entry = find_entry(attachment.history->instance.id);
  // A table with no rows only marks an arena, and says nothing of the functions in it.
  const bool has_table = entry != nullptr && !entry->function.unit->has_only_personality();
  if (has_table && entry->function.range.begin == described.range.begin) {
    if (publication.origin > entry->function.unit->origin) {
      entry->function.name = publication.name;
      entry->function.is_chosen |= chooser_.chooses(described);
    }
  } else if (has_table && publication.table.empty()) {
    return;
  } else {
    Entry*& own = entries[attachment.record];
    if (own == nullptr) {
      own = &entries_.emplace_back();
      own->function = {
          .unit = described.unit,
          .name = described.name,
          .range = described.range,
          .is_chosen = chooser_.chooses(described),
          .mode = attachment.history->instance.mode,
          .preserved = chooser_.preserved(described).value_or(target_.abi.callee_saved_slots())};
    }
    entry = own;
    entry->instances.push_back(attachment.history->instance.id);
  }
  entry->function.origins |= origin_bit(publication.origin);
  entry->function.origins |= attachment.is_also_in_map ? origin_bit(Origin::perf_map) : 0;
  entry->function.habits.add(attachment.history->habits);
  if (options_.has_real_readers) {
    described_.emplace(attachment.history->instance.id,
                       Described{entry, &publication, attachment.history->instance.range.begin,
                                 attachment.first_version});
  }
  std::vector<Finding>& findings = entry->function.findings;
  if (options_.is_of_real_process && !attachment.why_lost.empty() && entry->function.is_chosen &&
      findings.empty()) {
    findings.push_back({.code = "lost-record",
                        .severity = Severity::object,
                        .function = entry->function.name,
                        .message = attachment.why_lost,
                        .readers = reader_names(reader_bit(Reader::perf))});
  }
  // Code that has a table is not held to the frame chain for being named to perf as well.
  if (!has_table || !publication.table.empty()) {
    ++attachment.history->unjudged_attachments;
    entry->attachments.push_back(std::move(attachment));
  }
}

/// For instructions that no record describes. `unchecked` gathers their addresses.
void Account::leave_unpublished(Attachment attachment, const Timeline& timeline,
                                std::vector<Address>& unchecked, Result& result) {
  const History& history = *attachment.history;
  const record::Instance& instance = history.instance;
  for (const Address alias : instance.aliases) {
    if (const PerfRecord* record = timeline.latest_at(history, alias); record && !record->has_run) {
      registrations_.add(wrong_mapping(record->publication.name, record->publication.origin));
    }
  }
  Publication own{.origin = Origin::unpublished,
                  .name = instance.name,
                  .address = instance.range.begin | instance.mode,
                  .size = instance.range.size()};
  const UnwinderKind kind = options_.unwinder.kind;
  if (kind == UnwinderKind::frame_pointer || options_.reads_unpublished_code ||
      (kind == UnwinderKind::assembly && options_.advice.suggest)) {
    own.code = history.code_of(attachment.last_version);
    attachment.record = &own_records_.emplace_back(PerfRecord{std::move(own)});
    std::map<const PerfRecord*, Entry*> entries;
    attach(std::move(attachment), entries);
    return;
  }
  std::uint64_t size = 0;
  for (const std::uint32_t offset : attachment.offsets) {
    unchecked.push_back(instance.range.begin + offset);
    size += history.sizes[offset];
  }
  if (chooser_.chooses(describe(own))) {
    // Where a record has some of the instance, the guess at its bounds says nothing of the rest.
    const bool is_whole = std::ssize(attachment.offsets) ==
                          std::ssize(history.sizes) - std::ranges::count(history.sizes, 0);
    result.functions.push_back({.name = instance.name,
                                .start = instance.range.begin,
                                .size = is_whole ? own.size : size,
                                .is_generated = true,
                                .published = origin_names(origin_bit(Origin::unpublished))});
    result.shares.add_unchecked(never_published, attachment.offsets.size());
  }
}

void Account::attach_records(Decoder& decoder, Result& result) {
  histories_.close();
  records_.close();
  // The oracle could not know what a record would call these.
  for (Entry& entry : entries_) {
    FunctionRecord& function = entry.function;
    if (function.unit->origin == Origin::registered_frames) {
      function.is_chosen = chooser_.chooses({.unit = function.unit, .name = function.name});
    }
  }
  Timeline timeline(target_.abi, decoder,
                    target_.abi.callee_saved_slots() | chooser_.all_preserved(), records_);
  std::map<const PerfRecord*, Entry*> entries;
  std::vector<Attachment> unpublished;
  for (History& history : histories_.all()) {
    const Entry* entry = find_entry(history.instance.id);
    for (Attachment& attachment : entry == nullptr || entry->function.unit->is_generated()
                                      ? timeline.attach(history)
                                      : std::vector<Attachment>{}) {
      if (attachment.record != nullptr) {
        attach(std::move(attachment), entries);
      } else if (history.is_unpublished && history.instance.is_chosen &&
                 !history.instance.is_in_file) {
        unpublished.push_back(std::move(attachment));
      }
    }
  }
  std::vector<Address> unchecked;
  for (Attachment& attachment : unpublished) {
    leave_unpublished(std::move(attachment), timeline, unchecked, result);
  }
  std::ranges::sort(unchecked);
  unchecked.erase(std::ranges::unique(unchecked).begin(), unchecked.end());
  has_unpublished_code_ = !unchecked.empty();
  if (has_unpublished_code_) {
    result.findings.push_back(
        {.code = "unregistered-code",
         .severity = Severity::warning,
         .message = fmt::format(
             "{} of generated code ran without being registered, between {:#x} and {:#x}",
             counted(unchecked.size(), "instruction"), unchecked.front(), unchecked.back())});
  }
}

/// The chosen functions, and those that a backtrace from one of them would cross.
std::vector<Account::Entry*> Account::entries_that_count() {
  std::unordered_multimap<Id, Entry*> of_instance;
  std::vector<Entry*> list;
  std::unordered_set<const Entry*> listed;
  const auto count = [&](Entry* entry) {
    if (!listed.contains(entry)) {
      listed.insert(entry);
      list.push_back(entry);
    }
  };
  std::unordered_set<const Entry*> noted_callers;
  for (const auto& [callee, caller] : callers_) {
    noted_callers.insert(find_entry(caller));
  }
  for (Entry& entry : entries_) {
    if (entry.function.is_chosen ||
        (!chooser_.chooses_by_name() && !noted_callers.contains(&entry))) {
      count(&entry);
      continue;
    }
    for (const Id instance : entry.instances) {
      of_instance.emplace(instance, &entry);
    }
  }
  std::unordered_set<Id> reached;
  std::vector<Id> callees;
  for (std::size_t next = 0; !callers_.empty() && (next < list.size() || !callees.empty());) {
    if (callees.empty()) {
      callees = list[next++]->instances;
      continue;
    }
    const Id callee = callees.back();
    callees.pop_back();
    if (reached.contains(callee)) {
      continue;
    }
    reached.insert(callee);
    for (auto [call, end] = callers_.equal_range(callee); call != end; ++call) {
      callees.push_back(call->second);
    }
    for (auto [entry, end] = of_instance.equal_range(callee); entry != end; ++entry) {
      count(entry->second);
    }
  }
  std::ranges::stable_sort(list, {}, [](const Entry* entry) { return entry->instances.front(); });
  if (options_.sorts_functions) {
    std::ranges::stable_sort(list, {},
                             [](const Entry* entry) { return place_in_report(entry->function); });
  }
  return list;
}

/// `start` is the function's, in the history's process.
void Account::keep_observations(const History& history, Address start,
                                FunctionRecord& function) const {
  for (record::Observation observation :
       history.observations.empty() ? histories_.unpack(history) : history.observations) {
    observation.spot.offset += history.instance.range.begin - start;
    if (observation.spot.offset < function.range.size() &&
        !histories_.is_of_proved_call(observation)) {
      function.observations[{observation.spot.offset, observation.spot.view}].push_back(
          std::move(observation));
    }
  }
}

/// Gives a function what is known of its part of an instance, beside the observations.
void Account::take_history(const Attachment& attachment, FunctionRecord& function) {
  const History& history = *attachment.history;
  const Bytes code = history.code_of(attachment.last_version);
  for (const std::uint32_t own_offset : attachment.offsets) {
    const std::uint64_t offset = history.instance.range.begin + own_offset - function.range.begin;
    const ByteView bytes = clipped(code, own_offset, history.sizes[own_offset]);
    function.executed[offset] = history.sizes[own_offset];
    History::patch(function.code, {{offset, {bytes.begin(), bytes.end()}}});
    if (const auto reason = history.unchecked.find(own_offset); reason != history.unchecked.end()) {
      function.unchecked.emplace(offset, reason->second);
    }
  }
  if (options_.advice.suggest) {
    keep_observations(history, function.range.begin, function);
  }
}

void Account::judge_late(Entry& entry, LateJudge& judge) {
  FunctionRecord& function = entry.function;
  const bool is_registered = function.unit->is_registered();
  std::map<const PerfRecord*, Instance> described;
  for (const Attachment& attachment : entry.attachments) {
    History& history = *attachment.history;
    const Publication& publication = attachment.record->publication;
    Instance& instance = described[attachment.record];
    if (!instance.unit) {
      instance.unit = make_unit(target_.abi, publication);
      instance.range = publication.range(target_.abi);
      instance.is_chosen = function.is_chosen;
      instance.preserved = function.preserved;
      instance.tables = find_tables(instance, instance.range.begin);
      function.tables |= publication.origin != Origin::unpublished ? instance.tables : 0;
      registrations_.examine(*instance.unit, true);
    }
    if (!is_registered && function.code.empty()) {
      function.unit = instance.unit;
      const ByteView listed = clipped(publication.code, 0, max_listed_code);
      function.code.assign(listed.begin(), listed.end());
    }
    if (history.observations.empty()) {
      histories_.open(history);
    }
    if (!is_registered) {
      take_history(attachment, function);
    }
    LateJudge::Findings findings;
    judge.judge(instance, attachment, findings);
    --history.unjudged_attachments;
    if (history.unjudged_attachments == 0) {
      history.observations = std::vector<record::Observation>();
      history.packed_observations =
          options_.advice.suggest ? std::move(history.packed_observations) : Bytes();
    }
    for (record::Judgement& judgement : findings.judgements) {
      const std::uint64_t own_offset =
          instance.range.begin + judgement.spot.offset - history.instance.range.begin;
      if (judgement.spot.view == View::interrupted &&
          judgement.evidence.doubt != Doubt::proved_call) {
        checks_ += static_cast<std::int64_t>(history.take_visits(own_offset));
      }
      entry.tally.add(std::move(judgement));
    }
    for (record::Unchecked& unchecked : findings.unchecked) {
      function.unchecked.emplace(unchecked.offset, keep_text(std::move(unchecked.reason)));
    }
    for (std::unique_ptr<record::Snapshot>& snapshot : findings.snapshots) {
      if (snapshot) {
        snapshot->spot.instance = ~Id{0} - snapshots_.size();
        by_instance_[snapshot->spot.instance] = &entry;
        snapshots_.push_back(std::move(snapshot));
      }
    }
  }
  entry.attachments = std::vector<Attachment>();
}

void Account::close() {
  if (!unpublished_) {
    attach_records(*target_.decoder(), unpublished_.emplace());
  }
}

LocatedFrame Account::locate(const TrueFrame& frame) const {
  const Spot& spot = frame.spot;
  const Described* latest = nullptr;
  for (auto [each, end] = described_.equal_range(spot.instance); each != end; ++each) {
    const Described& part = each->second;
    if (part.entry->function.range.contains(part.instance_start + spot.offset) &&
        part.first_version <= frame.version &&
        (latest == nullptr || latest->first_version < part.first_version)) {
      latest = &part;
    }
  }
  if (latest != nullptr) {
    FunctionRecord& function = latest->entry->function;
    return {&function,
            {latest->instance_start + spot.offset - function.range.begin, spot.view},
            latest->publication};
  }
  Entry* entry = find_entry(spot.instance);
  return {entry != nullptr ? &entry->function : nullptr, {spot.offset, spot.view}};
}

/// Settles a function's evidence, and finds the faults of its tables.
void Account::judge(Entry& entry, LateJudge& late, Decoder& decoder) {
  const Abi& abi = target_.abi;
  const UnwinderKind unwinder = options_.unwinder.kind;
  FunctionRecord& function = entry.function;
  entry.light_unit = function.unit;
  judge_late(entry, late);
  if (!function.is_chosen) {
    entry.tally.drop_stops();
  }
  entry.tally.settle(function);
  doubt_rebuilt_frames(abi, decoder, function);
  for (const Id instance : options_.advice.suggest ? entry.instances : std::vector<Id>{}) {
    if (const History* history = histories_.find(instance); history && !history->is_unpublished) {
      keep_observations(*history, history->instance.range.begin, function);
    }
  }
  function.has_run = !function.executed.empty();
  function.is_stub = function.is_chosen && is_toolchain_stub(abi, decoder, function);
  functions_.push_back(&function);
  // Unpublished code had its truth recorded only for a real reader, or for a table to be written.
  if (!function.is_stub &&
      (function.unit->origin != Origin::unpublished || unwinder == UnwinderKind::frame_pointer)) {
    std::ranges::move(diagnose(abi, decoder, function), std::back_inserter(function.findings));
  }
  if (options_.is_of_real_process && !function.is_stub && function.is_chosen &&
      unwinder == UnwinderKind::cfi) {
    std::ranges::move(warn_for_other_readers(abi, function), std::back_inserter(function.findings));
  }
}

/// Moves what is known of a function into the result.
void Account::sum_up(Entry& entry, Decoder& decoder, UncheckedNotes& notes, Result& result) {
  const Abi& abi = target_.abi;
  FunctionRecord& function = entry.function;
  if (function.is_stub) {
    result.shares.add_unchecked(is_a_stub, function.executed.size());
    return;
  }
  const std::size_t earlier = result.findings.size();
  std::ranges::move(function.findings, std::back_inserter(result.findings));
  function.findings = {};
  if (function.is_chosen) {
    result.functions.push_back(report_coverage(abi, decoder, function));
    add_shares(abi, function, std::span(result.findings).subspan(earlier), result.shares,
               options_.lists_instructions ? &result.functions.back() : nullptr);
    advise(abi, function, options_.unwinder.kind, options_.advice, result);
    followed_parameters_ += check_parameters(abi, decoder, function, result.findings);
  }
  notes.add(abi, function);
  for (Finding& finding : std::span(result.findings).subspan(earlier)) {
    locate_finding(function, finding);
  }
  add_patterns(abi, decoder, function, std::span(result.findings).subspan(earlier));
  if (result.findings.size() == earlier) {
    function.unit = entry.light_unit;
    function.unit->shed();
    function.forget_evidence();
  }
}

void Account::warn_of_cut_chains(Decoder& decoder, Result& result) const {
  const bool checks_chain = options_.unwinder.kind == UnwinderKind::frame_pointer ||
                            std::ranges::any_of(records_.all(), [](const PerfRecord& record) {
                              return record.has_run && record.publication.table.empty();
                            });
  std::set<std::string> names;
  for (const Entry& entry : entries_) {
    if (checks_chain && entry.function.habits.serves_chain && !entry.function.is_chosen &&
        cuts_chain(target_.abi, decoder, entry.function)) {
      names.insert(demangled(entry.function.name));
    }
  }
  if (!names.empty()) {
    result.findings.push_back(warn_of_callees_that_cut_chain(target_.abi, names));
  }
}

void Account::report(Result& result) {
  const Abi& abi = target_.abi;
  const UnwinderKind unwinder = options_.unwinder.kind;
  const std::unique_ptr<Decoder> decoder = target_.decoder();
  close();
  Result& unpublished = *unpublished_;
  result.shares = unpublished.shares;
  if (options_.is_of_real_process) {
    warn_of_cut_chains(*decoder, unpublished);
  }
  LateJudge late(abi, options_.unwinder, histories_, options_.takes_snapshots);
  UncheckedNotes notes;
  const std::vector<Entry*> entries = entries_that_count();
  Conventions conventions(abi);
  for (const Entry* entry : entries) {
    conventions.learn(entry->function);
  }
  result.functions.reserve(result.functions.size() + entries.size() + unpublished.functions.size());
  // A reading is weighed against several functions. Without any, each one's evidence can go at
  // once.
  for (Entry* entry : entries) {
    entry->function.given_up = conventions.given_up(entry->function);
    judge(*entry, late, *decoder);
    if (readings_.empty()) {
      sum_up(*entry, *decoder, notes, result);
    }
  }
  if (!readings_.empty()) {
    weigh_readings(
        abi, *decoder, readings_, [&](const TrueFrame& frame) { return locate(frame); }, result);
    for (Entry* entry : entries) {
      sum_up(*entry, *decoder, notes, result);
    }
  }
  std::vector<std::string> stubs;
  for (const FunctionRecord* function : functions_) {
    if (function->is_stub) {
      stubs.push_back(function->name);
    }
  }
  result.instructions_checked += static_cast<std::uint64_t>(checks_);
  for (const PerfRecord& record : records_.all()) {
    if (!record.is_unmapping) {
      registrations_.note_publication();
    }
    if (!record.has_run && !record.publication.table.empty()) {
      registrations_.examine(*make_unit(abi, record.publication), false);
    }
  }

  if (!stubs.empty()) {
    result.findings.push_back(
        {.code = "start-up-stubs",
         .severity = Severity::warning,
         .message = "the C runtime's start-up stubs have no rows, as in any program"});
    result.leave_unchecked("the start-up stubs " + join_first(stubs), stubs);
  }
  conventions.report_once(result.findings);
  warn_of_callers_without_chain(functions_, result.findings);
  notes.report(result);
  result.unchecked.insert(result.unchecked.end(), unreadable_things_.begin(),
                          unreadable_things_.end());
  if (followed_parameters_ != 0) {
    result.unchecked.push_back(
        fmt::format("the values of variables, beyond certain faults of {} in the first calls",
                    counted(followed_parameters_, "parameter")));
  }
  if (unreadable_ != 0) {
    result.unchecked.push_back("the engine cannot read " + name_registers(abi, unreadable_) +
                               ", so rules for them are not checked");
  }
  if (unwinder == UnwinderKind::descriptors) {
    restate_for_descriptors(result.findings);
  }
  registrations_.report(result);
  if (options_.choice.leaves_out_system_libraries) {
    leave_out_system_libraries(result);
  }
  std::ranges::move(unpublished.findings, std::back_inserter(result.findings));
  std::ranges::move(unpublished.functions, std::back_inserter(result.functions));
}

} // namespace jitrig
