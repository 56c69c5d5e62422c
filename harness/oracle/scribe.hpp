#pragma once

#include "harness/oracle/instance.hpp"
#include "harness/oracle/packing.hpp"

#include <set>

namespace jitrig {

/// Turns what the oracle sees into records, and announces each unit and instance before the first
/// record that names it. It is used under the process's lock.
class Scribe {
public:
  /// With `keeps_text`, a NOBITS `.text` is recorded whole, and not only its functions.
  Scribe(const Abi& abi, Journal& journal, bool keeps_text);

  void write(Record&& record) const { journal_.write(std::move(record)); }
  Id new_id() const { return journal_.new_id(); }
  Id process() const { return process_; }
  /// Again in a forked child.
  void start_process();

  Id announce(CodeUnit& unit);
  Id announce(Instance& instance, Memory& memory, std::vector<Address> aliases = {});
  Spot spot_of(const Site& site, View view, Memory& memory);

  void note_publication(CodeUnit& unit, Memory& memory);
  /// Adds the code that is there now.
  void note_map_lines(std::vector<Publication> lines, Memory& memory) const;
  /// Before the instance's code is replaced by `now`.
  void note_patch(Instance& instance, ByteView now);
  void note_end(const Instance& instance, bool is_unmapped) const;
  /// Says nothing if it has said so of the instance's present version.
  void note_run(const Site& site, Memory& memory) {
    if (site.body().versions_told != site.instance->versions) {
      tell_of_run(site, memory);
    }
  }
  void note_sighting(const Sighting& sighting) { write(packer_.pack(sighting)); }
  void note_unchecked(const Site& site, std::string_view reason, Memory& memory);
  /// For a fault that is not of one row. Each function gets each code once.
  void report(const char* code, const Instance* instance, std::string message, Readers readers,
              Severity severity = Severity::call_site);

  /// Of code that is only observed. The visits to a segment are counted by whoever makes them.
  void count_visit(Site& site);
  void count_visits_of(Segment& segment) { visited_segments_.push_back(&segment); }
  void report_visits();

private:
  struct Fault {
    std::string_view code{};
    std::string function{};

    friend auto operator<=>(const Fault&, const Fault&) = default;
  };

  void tell_of_run(const Site& site, Memory& memory);
  void note_code(CodeUnit& unit, bool is_running, Memory& memory);

  const Abi& abi_;
  Journal& journal_;
  bool keeps_text_;
  Id process_ = 0;
  ObservationPacker packer_{abi_, process_};
  std::set<Fault> reported_;
  std::vector<Site*> visited_sites_;
  std::vector<Segment*> visited_segments_;
};

} // namespace jitrig
