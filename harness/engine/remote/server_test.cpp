#include "harness/engine/engine_testing.hpp"
#include "harness/engine/remote/packet.hpp"
#include "harness/engine/remote/server.hpp"
#include "harness/engine/remote/socket.hpp"

#include <fmt/core.h>

#include <future>

namespace jitrig::testing {
namespace {

using End = RemoteServer::SessionEnd;

/// Serves one debugger on another thread.
class Serving {
public:
  explicit Serving(RemoteServer& server)
      : server_(server), end_(std::async(std::launch::async, [&] { return server.serve(); })) {}
  Serving(const Serving&) = delete;
  Serving& operator=(const Serving&) = delete;
  ~Serving() {
    if (end_.valid()) {
      server_.shut_down();
    }
  }

  End end() { return end_.get(); }

private:
  RemoteServer& server_;
  std::future<End> end_;
};

class RawDebugger {
public:
  explicit RawDebugger(const RemoteServer& server) : socket_(connect_to(server.socket_path())) {}

  void send(std::string_view bytes) const { send_all(socket_, bytes); }
  PacketReader::Item receive() {
    for (std::array<char, 4096> buffer{};;) {
      if (auto item = reader_.next()) {
        return *item;
      }
      const std::string_view bytes = receive_some(socket_, buffer);
      REQUIRE_FALSE(bytes.empty());
      reader_.feed(bytes);
    }
  }
  std::string ask(std::string_view request) {
    send(frame_packet(request));
    return receive().payload;
  }

private:
  FileDescriptor socket_;
  PacketReader reader_;
};

std::string run_gdb(const RemoteServer& server, const std::filesystem::path& program,
                    const std::vector<std::string>& commands) {
  std::vector<std::string> words{"gdb-multiarch", "-nx",
                                 "-batch",        program.string(),
                                 "-ex",           "set remotetimeout 600",
                                 "-ex",           "target remote " + server.socket_path().string()};
  for (const std::string& command : commands) {
    words.insert(words.end(), {"-ex", command});
  }
  const ProgramOutput result = run_program({.arguments = words});
  return result.output + result.errors;
}

/// One target of each byte order, one of them without a description in QEMU.
bool is_sampled(const Rig& rig) { return rig.abi().name == "x86_64" || rig.abi().name == "mips"; }

void add_endless_loop(TinyProgram& program) {
  const Label again = program.code().new_label();
  program.code().bind(again);
  program.code().branch(again);
}

TEST_CASE("GDB leaves and returns while the observer keeps watching") {
  if (!find_program({"gdb-multiarch"})) {
    SKIP_TEST("gdb-multiarch is not installed");
  }
  on_rigs(is_sampled, [](const Rig& rig) {
    TinyProgram program(rig.target);
    program.code().load_constant(program.scratch(0), 0x1234);
    const Address first = program.mark();
    const Address second = program.mark();
    const Address abandoned = program.mark();
    program.code().system_call(rig.target.kernel.exit_group, {});
    const std::filesystem::path path = program.write();
    const std::string scratch = '$' + rig.abi().register_name(program.scratch(0));

    Recorder recorder;
    const auto engine = rig.start({.program = path});
    engine->set_observer(&recorder);
    RemoteServer server(*engine);
    Serving early(server);
    CHECK_THAT(run_gdb(server, path,
                       {fmt::format("break *{}", first), fmt::format("break *{}", abandoned),
                        "continue", "print/x " + scratch, "stepi", "detach"}),
               contains("$1 = 0x1234"));
    CHECK(early.end() == End::detached);
    CHECK(engine->pc() == second);

    Serving late(server);
    CHECK_THAT(run_gdb(server, path, {"set var " + scratch + " = 7", "continue"}),
               contains("exited with code 07"));
    late.end();
    CHECK(exit_status_of(engine->last_stop()) == 7);
    CHECK(recorder.visits(first) == 1);
    CHECK(recorder.visits(second) == 1);
  });
}

TEST_CASE("a running guest stops for Ctrl-C and for a lost debugger and for a shutdown") {
  on_rigs(is_sampled, [](const Rig& rig) {
    TinyProgram program(rig.target);
    add_endless_loop(program);
    const auto engine = rig.start(program);
    RemoteServer server(*engine);
    Serving first(server);
    {
      RawDebugger debugger(server);
      debugger.send(frame_packet("c") + '\x03');
      CHECK(debugger.receive().payload.starts_with("T02"));
      debugger.send(frame_packet("c"));
    }
    CHECK(first.end() == End::disconnected);
    CHECK(engine->resume({.single_step = true}).reason == Stop::Reason::stepped);

    Serving second(server);
    RawDebugger debugger(server);
    CHECK(debugger.ask("?").starts_with("T05"));
    debugger.send(frame_packet("c"));
    server.shut_down();
    CHECK(second.end() == End::shut_down);
  });
}

TEST_CASE("malformed requests get errors and leave the session usable") {
  const Rig rig{*find_target("x86_64"), Runs::in_unicorn};
  TinyProgram program(rig.target);
  add_endless_loop(program);
  const auto engine = rig.start(program);
  RemoteServer server(*engine);
  Serving serving(server);
  RawDebugger debugger(server);
  for (const char* request :
       {"m", "m0,4", "mffffffffffffffff,ffffffffffffffff", "M405000,2:00", "M405000,1:zz", "p",
        "pffff", "P0=00", "Z0", "Z0,zz,1", "Cxx", "vCont;t", "vCont;", "Hg63",
        "qXfer:features:read:other.xml:0,10", "qXfer:features:read:target.xml:ffffffff,10"}) {
    CAPTURE(request);
    CHECK(debugger.ask(request).starts_with('E'));
  }
  CHECK(debugger.ask("qUnknown").empty());
  debugger.send("$m405000,1#00");
  CHECK(debugger.receive().kind == PacketReader::Item::Kind::resend);

  CHECK(debugger.ask("X405ffe,2:#}") == "OK");
  CHECK(debugger.ask("m405ffe,10") == "237d");
  CHECK(debugger.ask("vKill;1") == "OK");
  CHECK(serving.end() == End::killed);
}

TEST_CASE("packets are read whole however they arrive") {
  // The examples of GDB's manual: "0* " is four zeros, and "}]" is a brace.
  PacketReader reader;
  for (const char byte : std::string_view("+$0* }]#5")) {
    reader.feed({&byte, 1});
    CHECK_FALSE(reader.next());
  }
  reader.feed("4$*!#4b$}#7d");
  CHECK(reader.next()->payload == "0000}");
  CHECK(reader.next()->kind == PacketReader::Item::Kind::corrupt);
  CHECK(reader.next()->kind == PacketReader::Item::Kind::corrupt);
  reader.feed('$' + std::string(2 * max_packet_size + 1, 'a'));
  CHECK(reader.next()->kind == PacketReader::Item::Kind::corrupt);
  CHECK(frame_packet("OK") == "$OK#9a");
}

} // namespace
} // namespace jitrig::testing
