// A program for x86_64 that treats the emitter library as real hosts do: it reuses code memory,
// closes descriptors, forks and runs threads.
//
//   library_host CASE    Prints "held" if all went well. Jitdumps go to the current folder.
#include <jitrig/emit.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <fstream>
#include <map>
#include <mutex>
#include <pthread.h>
#include <sstream>
#include <string>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace {

#define REQUIRE(condition) require(condition, #condition, __LINE__)

std::string map_path() { return "/tmp/perf-" + std::to_string(getpid()) + ".map"; }
std::string dump_path() { return "jit-" + std::to_string(getpid()) + ".dump"; }

[[noreturn]] void leave(int status) {
  unlink(map_path().c_str());
  _exit(status);
}

void require(bool holds, const char* condition, int line) {
  if (!holds) {
    std::fprintf(stderr, "line %d: %s %s\n", line, condition, jitrig_error_message());
    leave(1);
  }
}

bool holds_text(const std::string& path, const char* text) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str().find(text) != std::string::npos;
}

off_t size_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_size : -1;
}

constexpr std::size_t stub_size = 11;
constexpr std::uint32_t every_way = JITRIG_IN_PROCESS | JITRIG_PERF_MAP | JITRIG_JITDUMP;
auto* const arena = static_cast<std::uint8_t*>(
    mmap(nullptr, 1 << 16, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

struct Stubs {
  std::vector<std::size_t> places;
  std::uint32_t flags = JITRIG_IN_PROCESS;
  const char* name = "stub";
  std::uint8_t frame = 8;
  std::uint64_t alignment = 0;
  decltype(&jitrig_register) library = jitrig_register;
};

jitrig_registration* publish(const Stubs& stubs) {
  // sub rsp, frame; call rdi; add rsp, frame; ret
  const std::uint8_t code[stub_size] = {0x48, 0x83, 0xec, stubs.frame, 0xff, 0xd7,
                                        0x48, 0x83, 0xc4, stubs.frame, 0xc3};
  const jitrig_event events[] = {{4, JITRIG_DEF_CFA_OFFSET, 0, stubs.frame + 8},
                                 {10, JITRIG_DEF_CFA_OFFSET, 0, 8}};
  std::vector<jitrig_function> functions;
  for (const std::size_t place : stubs.places) {
    std::memcpy(arena + place, code, stub_size);
    functions.push_back({.name = stubs.name,
                         .address = reinterpret_cast<std::uintptr_t>(arena + place),
                         .size = stub_size,
                         .events = events,
                         .event_count = 2});
  }
  const jitrig_options options{.flags = stubs.flags, .code_alignment = stubs.alignment};
  jitrig_registration* registration = nullptr;
  const jitrig_status status =
      stubs.library(functions.data(), functions.size(), &options, &registration);
  REQUIRE(status == JITRIG_OK);
  return registration;
}

/// The string's destructor makes the exception stop here, and resume in this program's unwinder.
void throw_past_a_cleanup() {
  const std::string text(100, 'x');
  throw text.size();
}

void throw_through(std::size_t place) {
  std::size_t caught = 0;
  try {
    reinterpret_cast<void (*)(void (*)())>(arena + place)(throw_past_a_cleanup);
  } catch (std::size_t size) {
    caught = size;
  }
  REQUIRE(caught == 100);
}

template <typename Work> void in_child(const Work& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    work();
    leave(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  REQUIRE(status == 0);
}

/// Threads that repeat some work for as long as this lives. Each has a place in the arena.
class Compilers {
public:
  template <typename Work> Compilers(std::size_t count, Work work) {
    for (std::size_t index = 1; index <= count; ++index) {
      threads_.emplace_back([this, work, index](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++rounds_) {
          work(index * 4096);
          // If a child hangs, the jitdump must not fill the disk meanwhile.
          if (rounds_ > 100'000) {
            usleep(1000);
          }
        }
      });
    }
  }
  void wait_for_progress() const {
    for (const int seen = rounds_; rounds_ == seen;) {
      usleep(100);
    }
  }

private:
  std::atomic<int> rounds_ = 0;
  std::vector<std::jthread> threads_;
};

void reuse_holes() {
  for (const std::size_t step : {stub_size, std::size_t{256}}) {
    jitrig_registration* outer = publish({{2 * step, 0, 4 * step}});
    throw_through(2 * step);
    jitrig_registration* inner = publish({{step, 3 * step}});
    for (std::size_t index = 0; index < 5; ++index) {
      throw_through(index * step);
    }
    jitrig_unregister(outer);
    throw_through(step);
    throw_through(3 * step);
    jitrig_unregister(inner);
  }
  publish({{0, stub_size, 2 * stub_size}});
  publish({.places = {64, 96, 128}, .alignment = 32});
  for (const std::size_t place : {0, 11, 22, 64, 96, 128}) {
    throw_through(place);
  }
}

void reuse_an_address() {
  for (const std::uint8_t frame : {8, 72, 24}) {
    jitrig_registration* registration = publish({.places = {0}, .frame = frame});
    throw_through(0);
    jitrig_unregister(registration);
  }
}

/// Gives every number that the library may have held to a new file of the program's.
void replace_descriptors(const char* path) {
  closefrom(3);
  for (int count = 0; count < 4; ++count) {
    REQUIRE(creat(path, 0600) >= 0);
  }
}

void close_descriptors() {
  const std::string folder = realpath(".", nullptr);
  publish({{0}, every_way, "first"});
  replace_descriptors("own");
  REQUIRE(chdir("/") == 0);
  publish({{256}, every_way, "second"});
  REQUIRE(chdir(folder.c_str()) == 0);
  REQUIRE(size_of("own") == 0);
  for (const std::string& path : {map_path(), dump_path()}) {
    REQUIRE(holds_text(path, "first") && holds_text(path, "second"));
  }
}

/// A file system may give a new file the inode of one that was just removed.
void remove_files() {
  publish({{0}, every_way, "first"});
  closefrom(3);
  unlink(map_path().c_str());
  unlink(dump_path().c_str());
  for (const char* path : {"own1", "own2"}) {
    REQUIRE(open(path, O_RDWR | O_CREAT | O_APPEND, 0600) >= 0);
  }
  publish({{256}, every_way, "second"});
  REQUIRE(size_of("own1") == 0 && size_of("own2") == 0);
  REQUIRE(holds_text(map_path(), "second") && holds_text(dump_path(), "second"));
}

void close_standard_streams() {
  in_child([] {
    closefrom(0);
    publish({{0}, every_way});
    for (int stream = 0; stream < 3; ++stream) {
      REQUIRE(open("/dev/null", O_RDWR) == stream);
    }
  });
}

void fork_beside(const Compilers& compilers, int forks) {
  for (int count = 0; count < forks; ++count) {
    compilers.wait_for_progress();
    in_child([] {
      jitrig_registration* registration = publish({{0}, every_way, "child"});
      throw_through(0);
      jitrig_unregister(registration);
      REQUIRE(holds_text(map_path(), "child") && holds_text(dump_path(), "child"));
    });
  }
}

void compile(std::size_t place) { jitrig_unregister(publish({{place, place + 512}, every_way})); }

void fork_while_registering() {
  fork_beside(Compilers(2, compile), 60);
  REQUIRE(holds_text(map_path(), "stub") && !holds_text(map_path(), "child"));
}

/// ./copy.so must hold another copy of the library.
decltype(&jitrig_register) load_copy() {
  void* copy = dlopen("./copy.so", RTLD_NOW);
  REQUIRE(copy != nullptr);
  return reinterpret_cast<decltype(&jitrig_register)>(dlsym(copy, "register_in_copy"));
}

void fork_with_two_copies() {
  publish({.places = {1024}, .flags = every_way, .library = load_copy()});
  fork_beside(Compilers(1, compile), 5);
}

std::mutex other_jit;

void share_lock() {
  const jitrig_shared_interface shared{.lock = [](void*) { other_jit.lock(); },
                                       .unlock = [](void*) { other_jit.unlock(); }};
  REQUIRE(jitrig_share_interface(&shared) == JITRIG_OK);
}

void fork_with_a_shared_lock() {
  share_lock();
  fork_beside(Compilers(2, compile), 30);
}

void fork_holding_the_shared_lock() {
  share_lock();
  const auto lock_and_let_a_compiler_wait = [] {
    other_jit.lock();
    usleep(20'000);
  };
  const auto unlock = [] { other_jit.unlock(); };
  pthread_atfork(lock_and_let_a_compiler_wait, unlock, unlock);
  fork_beside(Compilers(1, compile), 2);
}

void stress() {
  fork_while_registering();
  const Compilers throwers(4, [](std::size_t place) {
    // Each thread's functions lie between those of the others.
    const std::size_t first = place / 4096 * 16;
    jitrig_registration* registration = publish({{first, first + 256}, every_way});
    throw_through(first + 256);
    jitrig_unregister(registration);
  });
  for (int count = 0; count < 200; ++count) {
    throwers.wait_for_progress();
  }
}

void write_map_line(const char* name) {
  std::ofstream(map_path(), std::ios::app) << "1000 10 " << name << '\n';
}

void make_map_an_hour_old() {
  const timespec then{std::time(nullptr) - 3600, 0};
  const timespec times[] = {then, then};
  REQUIRE(utimensat(AT_FDCWD, map_path().c_str(), times, 0) == 0);
}

void expect_a_fresh_map() {
  REQUIRE(holds_text(map_path(), "earlier"));
  publish({{0}, JITRIG_PERF_MAP});
  REQUIRE(holds_text(map_path(), "stub") && !holds_text(map_path(), "earlier"));
}

void find_an_old_map() {
  write_map_line("earlier");
  make_map_an_hour_old();
  expect_a_fresh_map();
}

void expect_a_shared_map(decltype(&jitrig_register) library) {
  publish({.places = {0}, .flags = JITRIG_PERF_MAP, .library = library});
  REQUIRE(holds_text(map_path(), "stub") && holds_text(map_path(), "neighbour"));
}

void share_the_map() {
  write_map_line("neighbour");
  expect_a_shared_map(jitrig_register);
}

void share_the_map_when_loaded_late() {
  write_map_line("neighbour");
  expect_a_shared_map(load_copy());
}

/// As after the clock was set forward.
void share_a_map_that_looks_old() {
  write_map_line("neighbour");
  const std::ofstream neighbour(map_path(), std::ios::app);
  make_map_an_hour_old();
  expect_a_shared_map(jitrig_register);
}

} // namespace

int main(int /*count*/, char** arguments) {
#define CASE(name) {#name, name}
  const std::map<std::string, void (*)()> cases{CASE(reuse_holes),
                                                CASE(reuse_an_address),
                                                CASE(close_descriptors),
                                                CASE(remove_files),
                                                CASE(close_standard_streams),
                                                CASE(fork_while_registering),
                                                CASE(fork_with_two_copies),
                                                CASE(fork_with_a_shared_lock),
                                                CASE(fork_holding_the_shared_lock),
                                                CASE(stress),
                                                CASE(expect_a_fresh_map),
                                                CASE(find_an_old_map),
                                                CASE(share_the_map),
                                                CASE(share_the_map_when_loaded_late),
                                                CASE(share_a_map_that_looks_old)};
  alarm(120);
  setenv("JITDUMPDIR", ".", 1);
  cases.at(arguments[1])();
  std::puts("held");
  std::fflush(stdout);
  leave(0);
}
