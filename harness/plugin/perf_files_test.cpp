#include "harness/plugin/perf_files.hpp"
#include "harness/support/files.hpp"
#include "testing/catch.hpp"
#include "testing/fake_thread.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

namespace jitrig {

TEST_CASE("a map's new lines are passed on whole, with the code that is there then") {
  testing::FakeThread thread;
  testing::KeptJournal journal;
  Scribe scribe(thread.abi, journal, false);
  const CodeMap code;
  std::optional<Origin> followed;
  PerfFiles files(thread.abi, code, scribe,
                  {[&](Origin origin) { followed = origin; }, [](Address) { return false; }});

  const TemporaryDirectory folder;
  const std::filesystem::path path = folder.path() / fmt::format("perf-{}.map", getpid());
  write_file(path, "1000 1 of an earlier process\n");
  const FileDescriptor map(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  files.note_open(map.get());
  REQUIRE(followed == Origin::perf_map);
  const auto append = [&](std::string_view text, std::uint8_t instruction) {
    thread.write(0x1000, {instruction});
    REQUIRE(write(map.get(), text.data(), text.size()) == std::ssize(text));
    files.catch_up(thread);
  };
  append("1000 1 first\n1000 1 sec", 0xc3);
  std::filesystem::remove(path);
  append("ond\n", 0xcc);

  std::string seen;
  for (const record::MapLines& written : journal.all<record::MapLines>()) {
    for (const Publication& line : written.lines) {
      seen += fmt::format("{} {:x};", line.name, line.code.at(0));
    }
  }
  CHECK(seen == "first c3;second cc;");
}

} // namespace jitrig
