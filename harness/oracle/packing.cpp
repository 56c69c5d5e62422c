// An observation is two lists of words: its state, and its frame. Each list is packed as pairs of
// LEB128 numbers, the distance to the next word that changed and the bits that did, and then a
// zero.

#include "harness/oracle/packing.hpp"

#include "emitters/library/byte_writer.hpp"
#include "harness/object/byte_reader.hpp"

#include <map>
#include <utility>

namespace jitrig {
namespace {

using Word = std::uint64_t;

/// More than the largest frame that is kept.
constexpr std::size_t max_words = std::size_t{1} << 17U;

template <typename T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

// Each type lists its fields once, for packing and for unpacking.
void list_words(record::ObservationHead& it, auto& visit) {
  visit(it.id, it.spot.instance, it.spot.offset, it.spot.view, it.version, it.is_first, it.mode,
        it.return_distance, it.links_own_frames);
}
void list_words(Knowledge& it, auto& visit) {
  visit(it.waived, it.has_popped_return_address, it.is_signed, it.signed_known, it.signing,
        it.sight, it.provenance);
}
void list_words(Truth& it, auto& visit) {
  visit(it.kind, it.has_loaded_sp, it.return_address, it.caller_sp, it.departure, it.entry,
        it.outer.return_address, it.outer.caller_sp, it.outer.frame_pointer, it.inner_entry);
}
void list_words(Provenance::Home& it, auto& visit) { visit(it.address, it.size, it.origin); }
void list_words(AddressRange& it, auto& visit) { visit(it.begin, it.end); }
void list_words(MemoryPiece& it, auto& visit) { visit(it.address, it.bytes); }
void list_words(Provenance& it, auto& visit) { it.visit_fields(visit); }
void list_words(TargetRegisters& it, auto& visit) { it.visit_fields(visit); }

class WordPacker {
public:
  WordPacker(std::vector<Word>& latest, emit::ByteWriter& changes)
      : latest_(latest), words_(latest), changes_(changes) {}

  void operator()(const auto&... values) { (put(values), ...); }
  void end() { changes_.uleb(0); }

private:
  void put(Scalar auto value) {
    make_room(1);
    put_word(static_cast<Word>(value));
  }
  void put(ByteView bytes) {
    put(bytes.size());
    make_room(bytes.size() / sizeof(Word) + 1);
    for (; bytes.size() >= sizeof(Word); bytes = bytes.subspan(sizeof(Word))) {
      put_word(load_unsigned(bytes.first(sizeof(Word)), ByteOrder::little));
    }
    if (!bytes.empty()) {
      put_word(load_unsigned(bytes, ByteOrder::little));
    }
  }
  template <std::size_t size> void put(const std::array<std::uint8_t, size>& bytes) {
    put(ByteView(bytes));
  }
  template <typename T> void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) {
      put(item);
    }
  }
  template <typename T>
    requires std::is_class_v<T>
  void put(const T& value) {
    list_words(const_cast<T&>(value), *this); // It only reads.
  }

  void make_room(std::size_t count) {
    if (next_ + count > words_.size()) [[unlikely]] {
      latest_.resize(2 * (next_ + count));
      words_ = latest_;
    }
  }
  void put_word(Word word) {
    const Word changed = word ^ std::exchange(words_[next_], word);
    ++next_;
    if (changed != 0) {
      put_change(changes_, next_ - std::exchange(after_change_, next_), changed);
    }
  }
  [[gnu::noinline]] static void put_change(emit::ByteWriter& to, std::size_t distance,
                                           Word changed) {
    to.uleb(distance);
    to.uleb(changed);
  }

  std::vector<Word>& latest_;
  std::span<Word> words_;
  emit::ByteWriter& changes_;
  std::size_t next_ = 0;
  std::size_t after_change_ = 0;
};

/// Returns whether there were any.
bool apply_changes(ByteReader& changes, std::vector<Word>& words) {
  std::size_t after_change = 0;
  for (Word distance = changes.uleb(); distance != 0; distance = changes.uleb()) {
    if (distance > max_words - after_change) {
      throw MalformedData("it is too long");
    }
    after_change += distance;
    words.resize(std::max(words.size(), after_change));
    words[after_change - 1] ^= changes.uleb();
  }
  return after_change != 0;
}

class WordUnpacker {
public:
  explicit WordUnpacker(std::span<const Word> words) : words_(words) {}

  void operator()(auto&... values) { (get(values), ...); }

private:
  /// Those that have never changed are zero.
  Word take() {
    ++next_;
    return next_ <= words_.size() ? words_[next_ - 1] : 0;
  }
  std::size_t take_count(std::size_t items_per_word) {
    const Word count = take();
    if (next_ + count / items_per_word > max_words || count > max_words * items_per_word) {
      throw MalformedData("it is too long");
    }
    return count;
  }
  void fill(std::span<std::uint8_t> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
      store_unsigned(bytes.subspan(at, std::min(sizeof(Word), bytes.size() - at)), take(),
                     ByteOrder::little);
    }
  }

  template <Scalar T> void get(T& value) { value = static_cast<T>(take()); }
  void get(Bytes& bytes) {
    bytes.resize(take_count(sizeof(Word)));
    fill(bytes);
  }
  template <std::size_t size> void get(std::array<std::uint8_t, size>& bytes) {
    take();
    fill(bytes);
  }
  template <typename T> void get(std::vector<T>& items) {
    items.resize(take_count(1));
    for (T& item : items) {
      get(item);
    }
  }
  template <typename T>
    requires std::is_class_v<T>
  void get(T& value) {
    list_words(value, *this);
  }

  std::span<const Word> words_;
  std::size_t next_ = 0;
};

/// What one sender's next observation differs from.
struct LatestUnpacked {
  std::vector<Word> state{};
  std::vector<Word> frame_words{};
  std::shared_ptr<const record::Observation::Frame> frame{};
};

record::Observation unpack_next(ByteReader& packed, LatestUnpacked& latest) {
  apply_changes(packed, latest.state);
  if (apply_changes(packed, latest.frame_words) || !latest.frame) {
    const auto frame = std::make_shared<record::Observation::Frame>();
    WordUnpacker(latest.frame_words)(frame->activation, frame->truth, frame->stack);
    latest.frame = frame;
  }
  const auto knowledge = std::make_shared<Knowledge>();
  record::Observation observation;
  WordUnpacker(latest.state)(static_cast<record::ObservationHead&>(observation),
                             observation.registers, *knowledge);
  observation.frame = latest.frame;
  observation.knowledge = knowledge;
  return observation;
}

} // namespace

record::PackedObservation ObservationPacker::pack(const Sighting& sighting) {
  record::PackedObservation packed{sighting.head.spot.instance, sighting.head.spot.offset};
  write_changes(sighting, packed.bytes);
  return packed;
}

[[gnu::flatten]] void ObservationPacker::write_changes(const Sighting& sighting, Bytes& bytes) {
  constexpr std::size_t usual_size = 64;
  const Id instance = sighting.head.spot.instance;
  // Each instance's are unpacked apart, so its first differs from zeros.
  const bool follows = std::exchange(latest_instance_, instance) == instance;
  if (!follows) {
    state_.clear();
    frame_.clear();
  }
  emit::ByteWriter changes(*abi_, bytes, usual_size);
  changes.uleb(2 * sender_ + (follows ? 1 : 0));
  registers_.assign(sighting.registers);
  WordPacker state(state_, changes);
  state(sighting.head, registers_, sighting.knowledge);
  state.end();

  WordPacker frame(frame_, changes);
  frame(sighting.activation, sighting.truth, sighting.stack.size());
  for (const AddressRange part : sighting.stack) {
    const std::uint8_t* in_place = sighting.memory.view(part);
    const Bytes copy = in_place == nullptr ? read_readable(sighting.memory, part) : Bytes();
    frame(part.begin, in_place == nullptr ? ByteView(copy) : ByteView(in_place, part.size()));
  }
  frame.end();
}

std::vector<record::Observation> unpack_observations(ByteView packed) {
  std::vector<record::Observation> observations;
  std::map<Id, LatestUnpacked> by_sender;
  try {
    for (ByteReader reader(packed, ByteOrder::little); !reader.at_end();) {
      const Word start = reader.uleb();
      LatestUnpacked& latest = by_sender[start / 2];
      if (start % 2 == 0) {
        latest = {};
      }
      observations.push_back(unpack_next(reader, latest));
    }
  } catch (const MalformedData& error) {
    throw Error(std::string("an observation in the evidence is damaged: ") + error.what());
  }
  return observations;
}

} // namespace jitrig
