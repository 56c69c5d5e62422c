#include "harness/debugger/lldb/lldb.hpp"

#include "harness/debugger/dialogue.hpp"
#include "harness/object/object_file.hpp"
#include "harness/support/text.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <map>
#include <utility>

namespace jitrig {
namespace {

using Json = nlohmann::json;

/// The text of bridge.py.
constexpr std::string_view lldb_bridge =
#include "lldb_bridge.inc"
    ;
constexpr std::string_view lldb_answer_mark = "answer: ";
constexpr std::string_view bridge_file = "jitrig_lldb_bridge.py";

std::string_view bridge_motion(Motion motion) {
  switch (motion) {
  case Motion::step_into:
    return "step_into";
  case Motion::step_over:
    return "step_over";
  case Motion::step_instruction:
    return "step_instruction";
  case Motion::finish:
    return "finish";
  case Motion::retry_instruction:
    throw Refusal("LLDB always steps over a breakpoint at the current instruction");
  case Motion::run:
    break;
  }
  return "run";
}

/// LLDB loads a file for any machine without complaint, so this cannot be asked of it.
std::optional<std::string> lldb_gap(const Abi& abi, std::uint64_t major_version) {
  constexpr std::uint16_t em_loongarch = 258;
  if (abi.byte_order == ByteOrder::big) {
    return "reads the JIT descriptor in the host's byte order, so it sees no big-endian JIT code";
  }
  switch (abi.elf_machine) {
  case EM_386:
  case EM_X86_64:
  case EM_AARCH64:
  case EM_PPC64:
  case EM_RISCV:
    return std::nullopt;
  case EM_ARM:
    return "takes a NOBITS .text for data, and sets no ARM breakpoint in data";
  default:
    if (abi.elf_machine == em_loongarch && major_version >= 20) {
      return std::nullopt;
    }
    return fmt::format("cannot read {} registers from a remote stub", abi.name);
  }
}

/// LLDB knows a signal's trampoline by these names, and has no other way to tell of one.
bool is_trap_handler(std::string_view function) {
  return function == "__restore_rt" || function == "_sigtramp" ||
         function == "__kernel_rt_sigreturn";
}

class Lldb final : public Debugger {
public:
  Lldb(const ProcessOptions& process, const DebuggerLaunch& launch, Transcript& transcript)
      : launch_(launch), transcript_(transcript), dialogue_(process) {}

  std::string version() override {
    const auto banner = ask("version").get<std::string>();
    const std::size_t first = std::min(banner.find_first_of("0123456789"), banner.size());
    return banner.substr(first, banner.find_first_not_of("0123456789.", first) - first);
  }

  std::optional<std::string> why_unsupported(const Target& target) override {
    const std::string installed = version();
    const std::uint64_t major = parse_unsigned(split(installed, '.').front()).value_or(0);
    const auto gap = lldb_gap(target.abi, major);
    return gap ? std::optional(fmt::format("LLDB {} {}", installed, *gap)) : std::nullopt;
  }

  std::optional<std::string> why_lacking(DebuggerFeature feature) override {
    switch (feature) {
    case DebuggerFeature::bare_signal_trampolines:
      return "LLDB knows a signal's trampoline only by its symbol, and QEMU's has none";
    case DebuggerFeature::all_saved_registers:
      return "LLDB takes them for caller-saved";
    case DebuggerFeature::signed_return_addresses:
      break;
    }
    return "LLDB gets no signature mask through a target description";
  }

  void run_command(const std::string& command) override {
    ask("run_command", command, std::filesystem::current_path().string());
  }

  void attach(const std::filesystem::path& socket) override {
    if (!std::exchange(loaded_, true)) {
      const ObjectFile program = ObjectFile::open(launch_.guest);
      ask("load", std::filesystem::absolute(launch_.guest).string(), launch_.sysroot.string(),
          !program.is_position_independent() && program.interpreter().empty());
    }
    const SocketAlias alias(socket, launch_.directory);
    ask("attach", lldb_url());
  }

  void detach() override { ask("detach"); }

  Breakpoint add_breakpoint(const Location& location) override {
    Json added;
    if (const auto* name = std::get_if<std::string>(&location)) {
      added = ask("break_on_name", *name);
    } else if (const auto* source = std::get_if<SourceLine>(&location)) {
      added = ask("break_on_line", source->file, source->line);
    } else {
      added = ask("break_on_address", std::get<Address>(location));
    }
    return {added.at(0), added.at(1).empty(), added.at(1)};
  }

  void remove_breakpoint(const Breakpoint& breakpoint) override {
    ask("remove_breakpoint", breakpoint.id);
  }

  void stop_at_signal(const std::string& name) override { ask("stop_at_signal", name); }

  DebuggerStop resume(Motion motion) override {
    const Json answer = ask("resume", bridge_motion(motion));
    const std::string reason = answer.at("reason");
    DebuggerStop stop{.pc = answer.value("pc", Address{0}),
                      .breakpoint = answer.value("breakpoint", std::uint64_t{0}),
                      .signal = answer.value("signal", "")};
    if (reason == "breakpoint") {
      stop.reason = DebuggerStop::Reason::breakpoint;
    } else if (reason == "signal") {
      stop.reason = DebuggerStop::Reason::signal;
    } else if (reason == "ended") {
      stop.exit_status = answer.at("status");
      if (stop.exit_status < 0) {
        throw Refusal("LLDB lost the guest: " + answer.value("why", ""));
      }
      // LLDB gives a fatal signal as an exit status. The guest stopped with it just before.
      const bool killed = stop.exit_status != 0 && stop.exit_status == last_signal_number_;
      stop.reason = killed ? DebuggerStop::Reason::killed : DebuggerStop::Reason::exited;
      stop.signal = killed ? last_signal_ : "";
    }
    last_signal_ = stop.signal;
    last_signal_number_ = answer.value("number", 0);
    return stop;
  }

  std::vector<StackFrame> backtrace(std::size_t most_frames) override {
    std::vector<StackFrame> frames;
    for (const Json& frame : ask("backtrace", most_frames)) {
      frames.push_back({frame.at(0),
                        frame.at(1),
                        {frame.at(2), frame.at(3)},
                        is_trap_handler(frame.at(1).get<std::string>())});
    }
    return frames;
  }

  bool is_tail_call(std::size_t frame) override { return ask("is_tail_call", frame); }

  bool is_inlined(std::size_t frame) override { return ask("is_inlined", frame); }

  std::vector<ShownVariable> variables(std::size_t frame) override {
    std::vector<ShownVariable> shown;
    for (const Json& variable : ask("variables", frame)) {
      const Json& value = variable.at(1);
      shown.push_back({variable.at(0),
                       value.is_null() ? std::nullopt : std::optional(value.get<std::string>())});
    }
    return shown;
  }

  bool has_register(const std::string& name) override {
    const auto [known, is_new] = has_register_.try_emplace(name);
    if (is_new) {
      known->second = ask("has_register", name);
    }
    return known->second;
  }

  std::vector<std::optional<RegisterValue>>
  registers(std::size_t frame, const std::vector<std::string>& names) override {
    std::vector<std::optional<RegisterValue>> values;
    for (const Json& value : ask("registers", frame, names)) {
      values.push_back(parse_register_value(value.get<std::string>()));
    }
    return values;
  }

  std::optional<std::vector<SavedRegister>> saved_registers(std::size_t /*frame*/) override {
    return std::nullopt;
  }

  Bytes read_memory(AddressRange range) override {
    return from_hex(ask("read_memory", range.begin, range.size()).get<std::string>()).value();
  }

  bool knows_function(const std::string& name) override { return ask("knows_function", name); }

  std::vector<LineStart> line_table(const std::string& file, AddressRange code) override {
    std::vector<LineStart> rows;
    for (const Json& row : ask("line_table", code.begin, code.end)) {
      const std::string path = row.at(1);
      const bool in_file = path == file || path.ends_with("/" + file);
      rows.push_back({row.at(0), in_file ? row.at(2).get<std::uint64_t>() : 0});
    }
    return rows;
  }

  std::string list(Address address) override { return ask("list", address); }

  std::vector<ShownInstruction> disassemble(Address address) override {
    std::vector<ShownInstruction> instructions;
    for (const Json& shown : ask("disassemble", address)) {
      instructions.push_back({shown.at(0), shown.at(1), shown.at(2)});
    }
    return instructions;
  }

private:
  template <typename... Arguments> Json ask(const char* action, const Arguments&... arguments) {
    return exchange(Json::array({action, Json(arguments)...}));
  }

  Json exchange(const Json& request) {
    const std::string text = request.dump(-1, ' ', true, Json::error_handler_t::replace);
    transcript_.add("> ", text);
    dialogue_.send(text + '\n');
    std::string line;
    while (!line.starts_with(lldb_answer_mark)) {
      if (line = dialogue_.receive(); !line.empty()) {
        transcript_.add("  ", line);
      }
    }
    Json answer = Json::parse(line.substr(lldb_answer_mark.size()));
    if (answer.contains("refusal")) {
      throw Refusal(answer["refusal"].get<std::string>());
    }
    return std::move(answer.at("value"));
  }

  DebuggerLaunch launch_;
  Transcript& transcript_;
  Dialogue dialogue_;
  std::map<std::string, bool> has_register_;
  bool loaded_ = false;
  std::string last_signal_;
  int last_signal_number_ = 0;
};

} // namespace

ProcessOptions lldb_process(const std::filesystem::path& program) {
  ProcessOptions process{.arguments = {program.string(), "--no-lldbinit"},
                         .environment = {"DEBUGINFOD_URLS"}};
  for (const std::string& setting : std::vector<std::string>{
           "plugin.jit-loader.gdb.enable on", "target.load-script-from-symbol-file false",
           "symbols.enable-external-lookup false",
           fmt::format("plugin.process.gdb-remote.packet-timeout {}", reply_patience_seconds)}) {
    process.arguments.insert(process.arguments.end(),
                             {"-O", fmt::format("settings set {}", setting)});
  }
  return process;
}

std::string lldb_url() {
  return fmt::format("unix-connect:///proc/self/cwd/{}", SocketAlias::name);
}

std::unique_ptr<Debugger> start_lldb(const std::filesystem::path& program,
                                     const DebuggerLaunch& launch, Transcript& transcript) {
  write_file(launch.directory / bridge_file, lldb_bridge);
  ProcessOptions process = lldb_process(program);
  process.directory = launch.directory;
  process.environment.emplace_back("PYTHONDONTWRITEBYTECODE=1");
  process.arguments.insert(
      process.arguments.end(),
      {"--no-use-colors", "--batch", "-o", fmt::format("command script import ./{}", bridge_file)});
  return std::make_unique<Lldb>(process, launch, transcript);
}

} // namespace jitrig
