#include "harness/relay/codec.hpp"

#include "harness/support/files.hpp"

#include <fmt/core.h>

#include <cstring>
#include <utility>

namespace jitrig {
namespace {

// Each type that is not plain bytes lists its fields once, for writing and for reading.
#define JITRIG_FIELDS(Type, ...)                                                                   \
  void list_fields(Type& it, auto&& visit) { visit(__VA_ARGS__); }

JITRIG_FIELDS(PrivateConvention, it.functions, it.registers)
JITRIG_FIELDS(CodeChoice, it.functions, it.modules, it.conventions, it.leaves_out_system_libraries)
JITRIG_FIELDS(RealReaderSettings, it.walker, it.debugged_walk, it.debugger_socket, it.lockstep,
              it.profiler)
JITRIG_FIELDS(CheckSettings, it.choice, it.unwinder, it.descriptors, it.has_descriptors,
              it.visit_limit, it.instruction_limit, it.observes_all, it.keeps_snapshots,
              it.keeps_text, it.halts, it.traced_categories, it.real_readers, it.qemu_folder,
              it.plugin, it.loader, it.library_folders, it.sysroot, it.qemu_variables)
JITRIG_FIELDS(CfaRule, it.reg, it.offset, it.expression)
JITRIG_FIELDS(RegisterRule, it.reg, it.kind, it.value, it.expression)
// Not its range, which differs from process to process.
JITRIG_FIELDS(Row, it.cfa, it.rules, it.return_column, it.return_address_signed, it.authentication,
              it.signal_frame, it.follows_chain, it.args_size, it.claims)
JITRIG_FIELDS(Mismatch, it.column, it.kind, it.declared, it.actual, it.cfa_error, it.detail,
              it.occupant, it.occupies_whole, it.skips_caller, it.stretch, it.previous_rule_fits,
              it.next_rule_fits)
JITRIG_FIELDS(Evidence, it.declared, it.truth, it.frame_pointer_offset, it.declared_cfa_error,
              it.mismatches, it.chain_head_is_callers, it.sp_offset_varies, it.is_on_other_stack,
              it.checked, it.doubt)
// A map's line has no more.
JITRIG_FIELDS(Publication, it.origin, it.name, it.address, it.size, it.code, it.why_lost)
JITRIG_FIELDS(MemoryPiece, it.address, it.bytes)
JITRIG_FIELDS(Sample, it.frames, it.required, it.subject, it.fresh, it.is_whole)
JITRIG_FIELDS(Reading, it.role, it.reader, it.outcome, it.subject, it.level, it.frames, it.columns,
              it.detail, it.backtrace, it.replay)
JITRIG_FIELDS(Halt, it.reason, it.spot, it.columns, it.callers, it.sample)
JITRIG_FIELDS(record::Unit, it.id, it.unit, it.load_bias)
JITRIG_FIELDS(record::Unreadable, it.sentence)
JITRIG_FIELDS(record::RefusedObject, it.bytes)
JITRIG_FIELDS(record::UnitCode, it.unit, it.is_running, it.pieces)
JITRIG_FIELDS(record::JitdumpPart, it.file, it.process, it.time, it.offset, it.bytes, it.number,
              it.is_rest)
JITRIG_FIELDS(record::MapLines, it.process, it.time, it.lines)
JITRIG_FIELDS(record::Instance, it.id, it.unit, it.process, it.time, it.name, it.range,
              it.is_chosen, it.replaced, it.is_in_file, it.origins, it.tables, it.thrower,
              it.preserved, it.mode, it.code, it.aliases)
JITRIG_FIELDS(record::Patch, it.instance, it.time, it.changes)
JITRIG_FIELDS(record::Judgement, it.note, it.spot, it.was_clean, it.evidence)
JITRIG_FIELDS(record::Outcome, it.activation, it.first, it.last, it.kind, it.how, it.next)
JITRIG_FIELDS(record::Unchecked, it.instance, it.offset, it.reason)
JITRIG_FIELDS(record::VectorFault, it.spot, it.code, it.message)
JITRIG_FIELDS(record::Opening, it.instance, it.cfa, it.steps, it.values)
JITRIG_FIELDS(SourceFault, it.code, it.function, it.message, it.readers, it.severity, it.producer,
              it.is_generated, it.is_in_system_library)
JITRIG_FIELDS(record::InterfaceUsed, it.use, it.detail)
JITRIG_FIELDS(record::PackedObservation, it.instance, it.offset, it.bytes)
JITRIG_FIELDS(record::Snapshot, it.spot, it.declared, it.truth, it.registers, it.caller,
              it.caller_sp, it.link_value, it.stack_address, it.stack)
JITRIG_FIELDS(message::Started, it.program, it.cpu, it.requested_cpu, it.uses_requested_sysroot)
JITRIG_FIELDS(message::Executing, it.program, it.why_unfollowed, it.processor_seconds)
JITRIG_FIELDS(message::Lacked, it.what)
JITRIG_FIELDS(message::NativeExec, it.names)
JITRIG_FIELDS(message::Ended, it.has_left_loader, it.signal, it.is_earned, it.pc, it.instruction,
              it.processor_seconds)
JITRIG_FIELDS(message::ProgramEnded, it.exit_status, it.signal)
JITRIG_FIELDS(message::Failed, it.reason, it.is_limit)
JITRIG_FIELDS(message::Unchecked, it.sentence)
JITRIG_FIELDS(message::TraceLine, it.text)
JITRIG_FIELDS(message::Halted, it.halt, it.pc, it.registers, it.auxiliary_vector, it.program,
              it.sysroot, it.process, it.files_version)
JITRIG_FIELDS(message::WalkerFound, it.file)
JITRIG_FIELDS(message::WalkAwaitsDebugger, it.program, it.sysroot, it.place)
JITRIG_FIELDS(message::Mapped, it.time, it.range, it.offset, it.is_executable, it.path)
JITRIG_FIELDS(message::Profiled, it.time, it.sample, it.registers, it.stack)
#undef JITRIG_FIELDS

void list_fields(TargetRegisters& registers, auto&& visit) { registers.visit_fields(visit); }

template <typename T>
concept Plain = std::is_trivially_copyable_v<T>;

template <typename T>
concept Sequence = !Plain<T> && requires(T items) {
  items.resize(0);
  items.data();
};

/// The program may overwrite the file later, so a copy is read. A large one is kept on disk.
ObjectFile open_loaded_file(const std::string& path, const std::string& stamp, Address bias) {
  constexpr std::uintmax_t max_size_in_memory = 16U << 20U;
  std::error_code error;
  std::optional<TemporaryDirectory> folder;
  if (std::filesystem::file_size(path, error) > max_size_in_memory && !error) {
    folder.emplace();
    std::filesystem::copy_file(path, folder->path() / "copy", error);
  }
  ObjectFile object = folder && !error ? ObjectFile::open(folder->path() / "copy", bias)
                                       : ObjectFile(read_file(path), bias);
  if (file_stamp(path) != stamp) {
    throw Error(fmt::format("{} is not the file that the program loaded by that name", path));
  }
  object.use_debug_file(path);
  return object;
}

} // namespace

class Encoder {
public:
  Encoder(Bytes& out, MessageWriter* writer) : out_(out), writer_(writer) {}

  void encode(const auto& value) {
    put(value);
    flush();
  }
  void operator()(const auto&... values) { (put(values), ...); }

private:
  [[gnu::always_inline]] void put_bytes(const void* bytes, std::size_t size) {
    const auto* first = static_cast<const std::uint8_t*>(bytes);
    if (size <= pending_.size() - pending_size_) [[likely]] {
      std::copy_n(first, size, pending_.data() + pending_size_);
      pending_size_ += size;
    } else {
      flush();
      out_.insert(out_.end(), first, first + size);
    }
  }
  void flush() {
    out_.insert(out_.end(), pending_.data(), pending_.data() + std::exchange(pending_size_, 0));
  }

  template <typename T> void put(const T& value) {
    if constexpr (Plain<T>) {
      put_bytes(&value, sizeof value);
    } else if constexpr (Sequence<T>) {
      put(static_cast<std::uint32_t>(value.size()));
      if constexpr (Plain<typename T::value_type>) {
        put_bytes(value.data(), value.size() * sizeof(typename T::value_type));
      } else {
        for (const auto& item : value) {
          put(item);
        }
      }
    } else {
      list_fields(const_cast<T&>(value), *this); // It only reads.
    }
  }
  void put(const std::optional<RegisterRule>& rule) {
    (*this)(rule.has_value(), rule.value_or(RegisterRule{}));
  }
  template <typename T> void put(const std::unique_ptr<T>& value) { put(*value); }
  template <typename... T> void put(const std::variant<T...>& value) {
    put(static_cast<std::uint8_t>(value.index()));
    std::visit([this](const auto& held) { this->put(held); }, value);
  }

  void put_row(MessageWriter::RecentRow& recent, std::shared_ptr<const void> owner,
               const Row* row) {
    if (recent.row != owner) {
      recent.row = std::move(owner);
      recent.bytes.clear();
      if (row != nullptr) {
        Encoder(recent.bytes, nullptr).encode(*row);
      }
    }
    put(recent.bytes);
  }
  void put(const std::shared_ptr<const PreparedRow>& row) {
    put_row(writer_->declared_, row, row ? &row->row() : nullptr);
  }
  void put(const std::shared_ptr<const Row>& row) { put_row(writer_->truth_, row, row.get()); }

  /// By name, if jitrig will find the file there.
  void put(const std::shared_ptr<CodeUnit>& unit) {
    const bool is_by_name = !unit->stamp.empty() &&
                            file_stamp(writer_->reach_from_jitrigs_root(unit->path)) == unit->stamp;
    (*this)(unit->name, unit->origin, unit->path, unit->stamp, unit->object.load_bias(),
            unit->is_system_library, is_by_name);
    const ByteView bytes = is_by_name ? ByteView() : unit->object.bytes();
    put(static_cast<std::uint32_t>(bytes.size()));
    put_bytes(bytes.data(), bytes.size());
  }

  Bytes& out_;
  MessageWriter* writer_;
  /// Most fields are a few bytes, for which a vector's `insert` is slow.
  std::array<std::uint8_t, 2048> pending_;
  std::size_t pending_size_ = 0;
};

class MessageDecoder {
public:
  MessageDecoder(ByteView& in, MessageReader* reader, const Abi* abi)
      : in_(in), reader_(reader), abi_(abi) {}

  void operator()(auto&... values) { (get(values), ...); }

private:
  ByteView take(std::size_t size) {
    if (size > in_.size()) {
      throw Error("the evidence is damaged: a message is cut short");
    }
    const ByteView taken = in_.first(size);
    in_ = in_.subspan(size);
    return taken;
  }

  template <typename T> void get(T& value) {
    if constexpr (Plain<T>) {
      std::memcpy(static_cast<void*>(&value), take(sizeof value).data(), sizeof value);
    } else if constexpr (Sequence<T>) {
      std::uint32_t count = 0;
      get(count);
      if constexpr (Plain<typename T::value_type>) {
        const ByteView bytes = take(count * sizeof(typename T::value_type));
        value.resize(count);
        std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(value.data()));
      } else {
        while (value.size() < count) {
          get(value.emplace_back());
        }
      }
    } else {
      list_fields(value, *this);
    }
  }
  void get(std::optional<RegisterRule>& rule) {
    bool is_there = false;
    (*this)(is_there, rule.emplace());
    if (!is_there) {
      rule.reset();
    }
  }
  template <typename T> void get(std::unique_ptr<T>& value) {
    value = std::make_unique<T>();
    get(*value);
  }
  template <typename... T> void get(std::variant<T...>& value) {
    std::uint8_t wanted = 0;
    get(wanted);
    std::size_t index = 0;
    ((index++ == wanted ? get(value.template emplace<T>()) : void()), ...);
    if (wanted >= sizeof...(T)) {
      throw Error("the evidence is damaged: a message is of no known kind");
    }
  }

  template <typename Known, typename Make> auto get_row(Known& known, Make make) {
    get(row_bytes_);
    if (row_bytes_.empty()) {
      return typename Known::mapped_type();
    }
    auto& shared = known[row_bytes_];
    if (!shared) {
      ByteView bytes(reinterpret_cast<const std::uint8_t*>(row_bytes_.data()), row_bytes_.size());
      Row row;
      MessageDecoder(bytes, nullptr, nullptr)(row);
      shared = make(std::move(row));
    }
    return shared;
  }
  void get(std::shared_ptr<const PreparedRow>& row) {
    row = get_row(reader_->declared_[abi_],
                  [&](Row read) { return std::make_shared<PreparedRow>(*abi_, std::move(read)); });
  }
  void get(std::shared_ptr<const Row>& row) {
    row =
        get_row(reader_->truths_, [](Row read) { return std::make_shared<Row>(std::move(read)); });
  }

  void get(std::shared_ptr<CodeUnit>& unit) {
    std::string name;
    Origin origin{};
    std::string path;
    std::string stamp;
    Address bias = 0;
    bool is_system_library = false;
    bool is_by_name = false;
    Bytes bytes;
    (*this)(name, origin, path, stamp, bias, is_system_library, is_by_name, bytes);
    std::shared_ptr<CodeUnit>& known = stamp.empty() ? unit : reader_->files_[stamp + '/' + name];
    if (!known) {
      known = std::make_shared<CodeUnit>(is_by_name ? open_loaded_file(path, stamp, bias)
                                                    : ObjectFile(std::move(bytes), bias),
                                         name, origin, path);
      known->is_system_library = is_system_library;
    }
    unit = known;
  }

  ByteView& in_;
  MessageReader* reader_;
  const Abi* abi_;
  std::string row_bytes_;
};

Bytes encode_settings(const CheckSettings& settings) {
  Bytes bytes;
  Encoder(bytes, nullptr).encode(settings);
  return bytes;
}

CheckSettings decode_settings(ByteView bytes) {
  CheckSettings settings;
  MessageDecoder(bytes, nullptr, nullptr)(settings);
  return settings;
}

void MessageWriter::append(const Message& message, Bytes& out) {
  Encoder(out, this).encode(message);
}

Message MessageReader::read(ByteView& bytes, const Abi& abi) {
  Message message;
  MessageDecoder(bytes, this, &abi)(message);
  return message;
}

} // namespace jitrig
