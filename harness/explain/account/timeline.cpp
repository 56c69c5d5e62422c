#include "harness/explain/account/timeline.hpp"

#include <algorithm>
#include <ranges>

namespace jitrig {
namespace {

/// How many later records are tried for code that none of its own time fits.
constexpr std::size_t max_later_records = 1024;

} // namespace

Timeline::Timeline(const Abi& abi, Decoder& decoder, SlotMask preserved, PerfRecords& records)
    : abi_(abi), decoder_(decoder), preserved_(preserved), records_(records) {
  std::map<Id, std::vector<PerfRecord*>> families;
  for (PerfRecord& record : records.all()) {
    families[records.family_of(record.process)].push_back(&record);
  }
  for (auto& [family, all] : families) {
    std::ranges::stable_sort(all, {}, &PerfRecord::time);
    for (const PerfRecord* record : all) {
      if (!record->is_unmapping && record->publication.origin == Origin::jitdump) {
        by_family_[family].loads.emplace(record->publication.range(abi).begin, record);
      }
    }
    for (const Origin origin : {Origin::jitdump, Origin::perf_map}) {
      std::vector<PerfRecord*> own;
      std::ranges::copy_if(all, std::back_inserter(own), [&](const PerfRecord* record) {
        return record->is_unmapping || record->publication.origin == origin;
      });
      if (!std::ranges::all_of(own, &PerfRecord::is_unmapping)) {
        Files& files = by_family_[family];
        index(origin == Origin::jitdump ? files.jitdump : files.map, own);
      }
    }
  }
}

void Timeline::index(Stretches& stretches, const std::vector<PerfRecord*>& records) const {
  for (const PerfRecord* record : records) {
    const AddressRange range = record->publication.range(abi_);
    stretches.try_emplace(range.begin);
    stretches.try_emplace(range.end);
  }
  for (PerfRecord* record : records) {
    const AddressRange range = record->publication.range(abi_);
    for (auto stretch = stretches.find(range.begin); stretch->first != range.end; ++stretch) {
      Rivals& rivals = stretch->second;
      // Of the lines that reach a map together, the last is about what is there.
      const bool replaces = record->publication.origin == Origin::perf_map && !rivals.empty() &&
                            rivals.back()->time == record->time &&
                            rivals.back()->process == record->process;
      rivals.resize(rivals.size() - (replaces ? 1 : 0));
      rivals.push_back(record);
    }
  }
}

const Timeline::Rivals* Timeline::rivals_at(const Stretches& stretches, Address address) {
  const auto after = stretches.upper_bound(address);
  return after != stretches.begin() ? &std::prev(after)->second : nullptr;
}

Likeness Timeline::compare(Code& code, const PerfRecord& record) const {
  if (const auto known = code.compared.find(&record); known != code.compared.end()) {
    return known->second;
  }
  const record::Instance& instance = code.history.instance;
  const Publication& publication = record.publication;
  const Address start = publication.range(abi_).begin;
  const Address first = std::max(start, instance.range.begin);
  const ByteView ran = clipped(code.bytes, first - instance.range.begin);
  const ByteView said = clipped(publication.code, first - start, ran.size());
  const SlotMask registers = chain_registers(abi_) | (publication.table.empty() ? 0 : preserved_);
  // Beyond the bytes that are kept, nothing speaks against it.
  const Likeness likeness =
      compare_code(decoder_, registers,
                   {first | instance.mode, ran.first(said.size()),
                    clipped(code.history.sizes, first - instance.range.begin, said.size())},
                   said);
  const bool was_unreadable = publication.code.empty() && !ran.empty();
  return code.compared[&record] = was_unreadable ? Likeness::other : likeness;
}

std::vector<PerfRecord*> Timeline::choose(const Rivals* rivals, Code& code) const {
  if (rivals == nullptr) {
    return {};
  }
  const Id process = code.history.instance.process;
  const auto is_seen = [&](const PerfRecord* record) {
    return records_.is_seen_by(*record, process);
  };
  const auto split = std::ranges::upper_bound(*rivals, code.time, {}, &PerfRecord::time);
  const auto seen = std::find_if(std::make_reverse_iterator(split), rivals->rend(), is_seen);
  PerfRecord* earlier = seen != rivals->rend() && !(*seen)->is_unmapping ? *seen : nullptr;
  const Likeness to_earlier = earlier != nullptr ? compare(code, *earlier) : Likeness::other;

  // The very same bytes may be published any number of times while they are there.
  std::vector<PerfRecord*> chosen;
  if (to_earlier == Likeness::identical) {
    chosen.push_back(earlier);
  }
  PerfRecord* patched_later = nullptr;
  for (auto at = split; at != rivals->end(); ++at) {
    PerfRecord& later = **at;
    const bool is_of_version = later.time <= code.end;
    if (!is_of_version && (!chosen.empty() || at - split > std::ptrdiff_t{max_later_records})) {
      break;
    }
    // A child may publish again what it has inherited.
    const bool is_related =
        is_seen(&later) ||
        records_.is_seen_by({.process = process, .time = code.time}, later.process);
    const bool is_in_life = later.time <= code.history.end;
    if (later.is_unmapping || !is_related || (!is_in_life && later.is_time_exact)) {
      continue;
    }
    const Likeness likeness = compare(code, later);
    if (likeness == Likeness::identical && (is_of_version || !later.is_time_exact)) {
      chosen.push_back(&later);
    } else if (likeness <= Likeness::patched && patched_later == nullptr) {
      patched_later = &later;
    }
  }
  if (!chosen.empty()) {
    return chosen;
  }
  // perf goes on using a record whose code was edited. A map's line may precede its code.
  const bool still_serves =
      to_earlier == Likeness::edited ||
      (earlier != nullptr && earlier->publication.origin == Origin::perf_map && !earlier->has_run);
  PerfRecord* best = to_earlier == Likeness::patched ? earlier
                     : patched_later != nullptr      ? patched_later
                     : still_serves                  ? earlier
                                                     : nullptr;
  return best != nullptr ? std::vector{best} : std::vector<PerfRecord*>{};
}

std::vector<Attachment> Timeline::attach(History& history) {
  static const Files none;
  const auto family = by_family_.find(records_.family_of(history.instance.process));
  const Files& files = family != by_family_.end() ? family->second : none;
  std::vector<Attachment> attachments;
  std::map<const PerfRecord*, std::size_t> places;
  const auto attachment_of = [&](PerfRecord* record, std::uint32_t version) -> Attachment& {
    const auto [place, is_new] = places.try_emplace(record, attachments.size());
    if (is_new) {
      attachments.push_back({.record = record, .history = &history, .first_version = version});
    }
    attachments[place->second].last_version = version;
    return attachments[place->second];
  };

  Bytes bytes = history.instance.code;
  std::vector<PerfRecord*> have_run;
  for (auto version = history.versions.begin(); version != history.versions.end(); ++version) {
    History::patch(bytes, version->changes);
    const auto next = std::next(version);
    const auto number = static_cast<std::uint32_t>(version - history.versions.begin());
    Code code{history, bytes, version->time,
              next != history.versions.end() ? next->time : history.end};
    std::map<const Rivals*, std::vector<PerfRecord*>> choices;
    const auto records_at = [&](const Stretches& stretches, std::uint32_t offset) -> const auto& {
      const Rivals* rivals = rivals_at(stretches, history.instance.range.begin + offset);
      const auto [choice, is_new] = choices.try_emplace(rivals);
      if (is_new) {
        choice->second = choose(rivals, code);
        have_run.insert(have_run.end(), choice->second.begin(), choice->second.end());
      }
      return choice->second;
    };
    for (const std::uint32_t offset : version->ran) {
      const std::vector<PerfRecord*>& loads = records_at(files.jitdump, offset);
      const std::vector<PerfRecord*>& lines = records_at(files.map, offset);
      for (PerfRecord* record : loads.empty() ? lines : loads) {
        Attachment& attachment = attachment_of(record, number);
        attachment.offsets.push_back(offset);
        attachment.is_also_in_map |= !loads.empty() && !lines.empty();
      }
      if (loads.empty() && lines.empty()) {
        attachment_of(nullptr, number).offsets.push_back(offset);
      }
    }
  }
  for (PerfRecord* record : have_run) {
    record->has_run = true;
  }
  for (Attachment& attachment : attachments) {
    if (attachment.record != nullptr) {
      const std::string& why = attachment.record->publication.why_lost;
      attachment.why_lost = why.empty() ? why_overlaid(attachment) : why;
    }
    std::ranges::sort(attachment.offsets);
    const auto repeats = std::ranges::unique(attachment.offsets);
    attachment.offsets.erase(repeats.begin(), repeats.end());
  }
  return attachments;
}

std::string Timeline::why_overlaid(const Attachment& attachment) const {
  const PerfRecord& own = *attachment.record;
  const History& history = *attachment.history;
  const auto family = by_family_.find(records_.family_of(history.instance.process));
  if (own.publication.origin != Origin::jitdump || family == by_family_.end()) {
    return "";
  }
  const Time start = history.versions[attachment.first_version].time;
  const auto comes_between = [&](const auto& load) {
    const PerfRecord& other = *load.second;
    return other.is_time_exact && own.time < other.time && other.time <= start &&
           other.process == own.process;
  };
  const auto& loads = family->second.loads;
  const AddressRange code = own.publication.range(abi_);
  if (!own.publication.table.empty() &&
      std::any_of(loads.lower_bound(code.end), loads.lower_bound(own.publication.mapping(abi_).end),
                  comes_between)) {
    return "perf maps its table just after its code, where a later load has put other code";
  }
  // A table takes a few hundred bytes, so only near neighbours can reach it.
  constexpr std::size_t max_neighbours = 16;
  auto below = loads.lower_bound(code.begin);
  for (std::size_t count = 0; count < max_neighbours && below != loads.begin(); ++count) {
    const Publication& other = (--below)->second->publication;
    if (comes_between(*below) && other.range(abi_).end <= code.begin &&
        other.mapping(abi_).end > code.begin) {
      return "perf maps the table of a later load, which lies just before it, over its code";
    }
  }
  return "";
}

const PerfRecord* Timeline::latest_at(const History& history, Address address) const {
  const auto family = by_family_.find(records_.family_of(history.instance.process));
  if (family == by_family_.end()) {
    return nullptr;
  }
  for (const Stretches* stretches : {&family->second.jitdump, &family->second.map}) {
    const Rivals* rivals = rivals_at(*stretches, address);
    if (rivals != nullptr && !rivals->empty() && !rivals->back()->is_unmapping) {
      return rivals->back();
    }
  }
  return nullptr;
}

} // namespace jitrig
