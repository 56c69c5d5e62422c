#include "harness/plugin/descriptors.hpp"
#include "harness/support/files.hpp"
#include "testing/catch.hpp"

#include <fcntl.h>
#include <sys/resource.h>

namespace jitrig {

TEST_CASE("a file can be read when the program has used up its descriptors") {
  const TemporaryDirectory folder;
  write_file(folder.path() / "file", "text");
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const rlimit few{64, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &few) == 0);
  std::vector<FileDescriptor> taken;
  while (taken.empty() || taken.back().is_open()) {
    taken.emplace_back(open("/", O_PATH | O_CLOEXEC));
  }

  std::string text;
  with_free_descriptors(taken.front().get(),
                        [&] { text = read_text_file(folder.path() / "file"); });
  REQUIRE(setrlimit(RLIMIT_NOFILE, &usual) == 0);
  CHECK(text == "text");
  for (const int file : {0, 1, 2, taken.front().get()}) {
    CHECK(fcntl(file, F_GETFD) != -1);
  }
}

} // namespace jitrig
