#include "harness/debugger/gdb/gdb.hpp"

#include "harness/debugger/gdb/mi_session.hpp"
#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace jitrig {
namespace {

std::string breakpoint_arguments(const Location& location) {
  if (const auto* name = std::get_if<std::string>(&location)) {
    return "-f --function " + mi_quote(*name);
  }
  if (const auto* source = std::get_if<SourceLine>(&location)) {
    return fmt::format("-f --source {} --line {}", mi_quote(source->file), source->line);
  }
  return fmt::format("*{:#x}", std::get<Address>(location));
}

std::string_view mi_command(Motion motion) {
  switch (motion) {
  case Motion::step_into:
    return "-exec-step";
  case Motion::step_over:
    return "-exec-next";
  case Motion::step_instruction:
    return "-exec-step-instruction";
  case Motion::finish:
    return "-exec-finish";
  case Motion::retry_instruction:
    return "-exec-jump *$pc";
  case Motion::run:
    break;
  }
  return "-exec-continue";
}

/// A POSIX basic expression that matches `text`, and perhaps more: GDB gives spaces and some
/// punctuation a meaning of its own, so all of those become wildcards.
std::string loose_pattern(std::string_view text) {
  std::string pattern = "^";
  for (const char character : text) {
    const bool plain = std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_';
    pattern += plain ? std::string(1, character) : ".*";
  }
  return pattern;
}

/// A vector register prints as a union of all its views. The widest number is the register itself.
std::optional<RegisterValue> widest_number(std::string_view text) {
  std::string_view widest;
  for (std::size_t at = text.find("0x"); at != std::string_view::npos; at = text.find("0x")) {
    text.remove_prefix(at + 2);
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789abcdef"));
    widest = digits.size() > widest.size() ? digits : widest;
  }
  return parse_register_value(widest);
}

class Gdb final : public Debugger {
public:
  Gdb(const ProcessOptions& process, Transcript& transcript)
      : directory_(process.directory), session_(process, transcript) {}

  std::string version() override {
    return fmt::format("{}.{}", evaluate("$_gdb_major"), evaluate("$_gdb_minor"));
  }

  std::optional<std::string> why_unsupported(const Target& target) override {
    const std::string command = "set architecture " + target.engines().gdb_architecture;
    const MiValue completions = session_.ask("-complete " + mi_quote(command));
    if (std::ranges::count(completions["matches"].items, command, &MiValue::text) != 0) {
      return std::nullopt;
    }
    return fmt::format("GDB {} has no {} support: install a newer gdb-multiarch", version(),
                       target.abi.name);
  }

  std::optional<std::string> why_lacking(DebuggerFeature feature) override {
    // GDB learns which bits are the signature from a register of the target description.
    if (feature != DebuggerFeature::signed_return_addresses || has_register("pauth_cmask")) {
      return std::nullopt;
    }
    return fmt::format("GDB {} gets no signature mask from this engine, so it cannot unwind signed "
                       "return addresses: GDB 14 and QEMU 8.1 or later can",
                       version());
  }

  void run_command(const std::string& command) override {
    session_.ask("-environment-cd " + mi_quote(std::filesystem::current_path().string()));
    session_.console(command);
    session_.ask("-environment-cd " + mi_quote(directory_.string()));
  }

  void attach(const std::filesystem::path& socket) override {
    const SocketAlias alias(socket, directory_);
    session_.ask(fmt::format("-target-select remote {}", SocketAlias::name));
    register_numbers_.clear();
    thread_.clear();
  }

  void detach() override { session_.ask("-target-detach"); }

  Breakpoint add_breakpoint(const Location& location) override {
    const MiValue reply = session_.ask("-break-insert " + breakpoint_arguments(location));
    const MiValue& added = reply["bkpt"];
    Breakpoint breakpoint{.id = added["number"].number().value_or(0),
                          .pending = added["addr"].text == "<PENDING>"};
    if (const auto only = added["addr"].number()) {
      breakpoint.addresses.push_back(*only);
    }
    for (const MiValue& one : added["locations"].items) {
      breakpoint.addresses.push_back(one["addr"].number().value_or(0));
    }
    return breakpoint;
  }

  void remove_breakpoint(const Breakpoint& breakpoint) override {
    session_.ask(fmt::format("-break-delete {}", breakpoint.id));
  }

  void stop_at_signal(const std::string& name) override {
    if (!name.starts_with("SIG") || loose_pattern(name) != "^" + name) {
      throw Refusal(printable(name) + " is not a signal's name");
    }
    session_.console(fmt::format("handle {} stop", name));
  }

  DebuggerStop resume(Motion motion) override {
    const MiValue notice = session_.run(mi_command(motion));
    const std::string& reason = notice["reason"].text;
    thread_ = notice["thread-id"].text;
    DebuggerStop stop{.pc = notice["frame"]["addr"].number().value_or(0),
                      .breakpoint = notice["bkptno"].number().value_or(0),
                      .signal = notice["signal-name"].text};
    if (reason == "breakpoint-hit") {
      stop.reason = DebuggerStop::Reason::breakpoint;
    } else if (reason == "signal-received") {
      stop.reason = DebuggerStop::Reason::signal;
    } else if (reason == "exited-signalled") {
      stop.reason = DebuggerStop::Reason::killed;
    } else if (reason.starts_with("exited")) {
      stop.reason = DebuggerStop::Reason::exited;
      stop.exit_status = static_cast<int>(parse_unsigned(notice["exit-code"].text, 8).value_or(0));
    }
    return stop;
  }

  std::vector<StackFrame> backtrace(std::size_t most_frames) override {
    MiValue reply;
    // An unwinding error loses the whole list, so ask for more and more of it instead. GDB may give
    // at the second asking what it refused at the first.
    try {
      reply = list_frames(most_frames);
    } catch (const Refusal&) {
      for (std::size_t count = 1; count <= most_frames && try_list_frames(count, reply); ++count) {
      }
    }
    std::vector<StackFrame> frames;
    for (const MiValue& frame : reply["stack"].items) {
      const std::string& function = frame["func"].text;
      frames.push_back({.pc = frame["addr"].number().value_or(0),
                        .function = function == "??" ? "" : function,
                        .source = {frame["file"].text, frame["line"].number().value_or(0)},
                        .is_signal_trampoline = function == "<signal handler called>"});
    }
    return frames;
  }

  bool is_tail_call(std::size_t frame) override { return says_of(frame, "\n tail call frame"); }

  bool is_inlined(std::size_t frame) override { return says_of(frame, " inlined into frame"); }

  std::vector<ShownVariable> variables(std::size_t frame) override {
    const MiValue reply =
        session_.ask(fmt::format("-stack-list-variables {} --all-values", in_frame(frame)));
    std::vector<ShownVariable> shown;
    for (const MiValue& variable : reply["variables"].items) {
      const std::string& value = variable["value"].text;
      // A structure says so of each member. A pointer may be followed by its symbol.
      const bool has_none = value.starts_with('<') || value.find("= <") != std::string::npos;
      shown.push_back({variable["name"].text,
                       has_none ? std::nullopt : std::optional(value.substr(0, value.find(" <")))});
    }
    return shown;
  }

  bool has_register(const std::string& name) override { return register_number(name).has_value(); }

  std::vector<std::optional<RegisterValue>>
  registers(std::size_t frame, const std::vector<std::string>& names) override {
    std::vector<std::optional<std::uint64_t>> wanted;
    std::string numbers;
    for (const std::string& name : names) {
      if (const auto number = wanted.emplace_back(register_number(name))) {
        numbers += fmt::format(" {}", *number);
      }
    }
    std::vector<std::optional<RegisterValue>> values(names.size());
    if (numbers.empty()) {
      return values;
    }
    const MiValue reply =
        session_.ask(fmt::format("-data-list-register-values {} z{}", in_frame(frame), numbers));
    for (const MiValue& item : reply["register-values"].items) {
      const auto number = item["number"].number();
      for (std::size_t i = 0; i < names.size(); ++i) {
        if (wanted[i] == number) {
          values[i] = widest_number(item["value"].text);
        }
      }
    }
    return values;
  }

  /// `info frame` has no MI or Python form. Only its "REGISTER at ADDRESS" pairs are read.
  std::optional<std::vector<SavedRegister>> saved_registers(std::size_t frame) override {
    const std::string text = session_.console("info frame", in_frame(frame));
    const std::string_view lines = trim(text);
    const std::vector<std::string_view> words = split(lines.substr(lines.rfind('\n') + 1), ' ');
    std::vector<SavedRegister> saved;
    for (std::size_t i = 0; i + 2 < words.size(); ++i) {
      const auto address = widest_number(words[i + 2]);
      if (words[i + 1] == "at" && address && register_number(words[i])) {
        saved.push_back({std::string(words[i]), address->low});
      }
    }
    return saved;
  }

  Bytes read_memory(AddressRange range) override {
    const MiValue reply =
        session_.ask(fmt::format("-data-read-memory-bytes {:#x} {}", range.begin, range.size()));
    for (const MiValue& block : reply["memory"].items) {
      if (auto bytes = from_hex(block["contents"].text); bytes && bytes->size() == range.size()) {
        return *bytes;
      }
    }
    throw Refusal(
        fmt::format("cannot read {} at {:#x}", counted(range.size(), "byte"), range.begin));
  }

  bool knows_function(const std::string& name) override {
    const MiValue reply = session_.ask("-symbol-info-functions --include-nondebug --name " +
                                       mi_quote(loose_pattern(name)));
    const auto holds_name = [&](const MiValue& symbols) {
      return std::ranges::any_of(
          symbols.items, [&](const MiValue& symbol) { return symbol["name"].text == name; });
    };
    return holds_name(reply["symbols"]["nondebug"]) ||
           std::ranges::any_of(reply["symbols"]["debug"].items,
                               [&](const MiValue& file) { return holds_name(file["symbols"]); });
  }

  /// `-symbol-list-lines` sees only one of the objects that name a file, so ask by address.
  std::vector<LineStart> line_table(const std::string& file, AddressRange code) override {
    const MiValue reply =
        session_.ask(fmt::format("-data-disassemble -s {:#x} -e {:#x} -- 4", code.begin, code.end));
    std::vector<LineStart> rows;
    for (const MiValue& group : reply["asm_insns"].items) {
      const std::vector<MiValue>& instructions = group["line_asm_insn"].items;
      // An instruction with no line stands alone, or in a group that names no file.
      const MiValue& first = instructions.empty() ? group : instructions.front();
      if (const auto address = first["address"].number()) {
        rows.push_back(
            {*address, group["file"].text == file ? group["line"].number().value_or(0) : 0});
      }
    }
    return rows;
  }

  /// The console command is given an address, so that it never has to parse a file's name.
  std::string list(Address address) override {
    session_.ask("-gdb-set listsize 1");
    const std::string text = session_.console(fmt::format("list *{:#x}", address));
    const std::vector<std::string_view> lines = split(text, '\n');
    const std::string_view last = lines.size() < 2 ? "" : lines[lines.size() - 2];
    return std::string(last.substr(last.find('\t') + 1));
  }

  std::vector<ShownInstruction> disassemble(Address address) override {
    const MiValue reply = session_.ask(fmt::format("-data-disassemble -a {:#x} -- 0", address));
    std::vector<ShownInstruction> instructions;
    for (const MiValue& item : reply["asm_insns"].items) {
      instructions.push_back(
          {item["address"].number().value_or(0), item["func-name"].text, item["inst"].text});
    }
    return instructions;
  }

private:
  /// GDB may refuse to describe a frame that it has unwound wrongly.
  bool says_of(std::size_t frame, std::string_view words) {
    try {
      return session_.console("info frame", in_frame(frame)).find(words) != std::string::npos;
    } catch (const Refusal&) {
      return false;
    }
  }

  std::string evaluate(std::string_view expression) {
    return session_.ask("-data-evaluate-expression " + mi_quote(expression))["value"].text;
  }

  MiValue list_frames(std::size_t count) {
    return session_.ask(fmt::format("-stack-list-frames 0 {}", count - 1));
  }

  bool try_list_frames(std::size_t count, MiValue& into) {
    try {
      into = list_frames(count);
      return into["stack"].items.size() == count;
    } catch (const Refusal&) {
      return false;
    }
  }

  std::string in_frame(std::size_t frame) {
    if (thread_.empty()) {
      thread_ = session_.ask("-thread-info")["current-thread-id"].text;
    }
    return fmt::format("--thread {} --frame {}", thread_, frame);
  }

  /// The last of that name: on MIPS and SPARC only the later, cooked registers unwind.
  std::optional<std::uint64_t> register_number(std::string_view name) {
    if (register_numbers_.empty()) {
      const MiValue reply = session_.ask("-data-list-register-names");
      std::uint64_t number = 0;
      for (const MiValue& item : reply["register-names"].items) {
        register_numbers_[item.text] = number++;
      }
    }
    const auto found = register_numbers_.find(name);
    return name.empty() || found == register_numbers_.end() ? std::nullopt
                                                            : std::optional(found->second);
  }

  std::filesystem::path directory_;
  MiSession session_;
  std::map<std::string, std::uint64_t, std::less<>> register_numbers_;
  std::string thread_;
};

} // namespace

ProcessOptions gdb_process(const std::filesystem::path& program, const DebuggerLaunch& launch) {
  ProcessOptions process{.arguments = {program.string(), "-nx", "-q"},
                         .directory = launch.directory,
                         .environment = {"DEBUGINFOD_URLS"}};
  const std::string sysroot = launch.sysroot.empty() ? "/" : launch.sysroot.string();
  for (const std::string& setting : std::vector<std::string>{
           "auto-load off", "debuginfod enabled off", "breakpoint pending on", "confirm off",
           "sysroot " + sysroot, fmt::format("remotetimeout {}", reply_patience_seconds)}) {
    process.arguments.insert(process.arguments.end(), {"-iex", "set " + setting});
  }
  if (!launch.guest.empty()) {
    process.arguments.push_back("--se=" + std::filesystem::absolute(launch.guest).string());
  }
  return process;
}

std::unique_ptr<Debugger> start_gdb(const std::filesystem::path& program,
                                    const DebuggerLaunch& launch, Transcript& transcript) {
  ProcessOptions process = gdb_process(program, launch);
  process.arguments.emplace_back("--interpreter=mi3");
  for (const char* command : {"set backtrace past-main on", "set print repeats unlimited",
                              "set print frame-arguments none", "set width unlimited",
                              "maint set internal-error corefile no"}) {
    process.arguments.insert(process.arguments.end(), {"-iex", command});
  }
  process.environment.emplace_back("LC_ALL=C.UTF-8");
  return std::make_unique<Gdb>(process, transcript);
}

} // namespace jitrig
