#include "emitters/library/jit_interface.hpp"
#include "targets/target.hpp"
#include "testing/catch.hpp"

#include <jitrig/emit.h>
#include <jitrig/registration.hpp>

#include <sys/mman.h>
#include <unwind.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <thread>

namespace jitrig::emit {
namespace {

/// Each entry's first byte, or nothing when a link back is wrong.
std::optional<Bytes> walk_entries(const JitDescriptor& descriptor) {
  Bytes marks;
  const JitEntry* previous = nullptr;
  for (const JitEntry* entry = descriptor.first; entry != nullptr; entry = entry->next) {
    if (entry->previous != previous) {
      return std::nullopt;
    }
    marks.push_back(entry->object[0]);
    previous = entry;
  }
  return marks;
}

/// Stands for another JIT, and for the debugger that watches its descriptor.
struct OtherJit {
  static inline JitDescriptor descriptor{};
  static inline std::mutex mutex{};
  static inline bool is_locked = false;
  static inline std::int64_t entries_seen = 0;
  static inline std::size_t faults = 0;

  static void register_code() {
    entries_seen += descriptor.action == JitAction::add ? 1 : -1;
    const auto marks = walk_entries(descriptor);
    const bool is_first = descriptor.first == descriptor.relevant;
    if (!is_locked || !marks || std::ssize(*marks) != entries_seen ||
        is_first != (descriptor.action == JitAction::add)) {
      ++faults;
    }
    std::this_thread::yield();
  }
  static void lock(void* /*context*/) {
    mutex.lock();
    is_locked = true;
  }
  static void unlock(void* /*context*/) {
    is_locked = false;
    mutex.unlock();
  }
};

void register_in_turns() {
  std::array<Registration, 5> held;
  for (std::size_t i = 0; i < 300; ++i) {
    static_cast<void>(register_object({1}, held.at(i * i % held.size())));
  }
}

/// Code with a frame of its own, which calls `callee`.
class CallingStub {
public:
  explicit CallingStub(void (*callee)())
      : page_(
            mmap(nullptr, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    const auto address = reinterpret_cast<Address>(page_);
    const auto assembler = find_target(host_target())->assembler(address);
    assembler->prologue({.calls = true, .saves = assembler->roles().integer_saves, .locals = 40});
    assembler->load_constant(assembler->roles().scratch[0], reinterpret_cast<Address>(callee));
    assembler->call_register(assembler->roles().scratch[0]);
    assembler->leave_and_return();
    const AssembledCode code = assembler->finish();
    char* start = static_cast<char*>(std::memcpy(page_, code.bytes.data(), code.bytes.size()));
    __builtin___clear_cache(start, start + code.bytes.size());
    REQUIRE(mprotect(page_, page_size, PROT_READ | PROT_EXEC) == 0);
    function = {
        .name = "stub", .address = address, .size = code.bytes.size(), .events = code.events};
  }
  CallingStub(const CallingStub&) = delete;
  CallingStub& operator=(const CallingStub&) = delete;
  ~CallingStub() { munmap(page_, page_size); }

  // UBSan would look for a type signature in the bytes before the code.
  __attribute__((no_sanitize("undefined"))) void operator()() const {
    reinterpret_cast<void (*)()>(page_)();
  }

  Function function;

private:
  static constexpr std::size_t page_size = 4096;
  void* page_;
};

int frames_counted = 0;

void count_frames() {
  frames_counted = 0;
  _Unwind_Backtrace(
      [](_Unwind_Context*, void*) {
        ++frames_counted;
        return _URC_NO_REASON;
      },
      nullptr);
}

} // namespace

TEST_CASE("entries leave the list from its start and middle and end") {
  std::array<Registration, 4> held;
  for (std::uint8_t i = 0; i < 4; ++i) {
    REQUIRE(!register_object({i}, held.at(i)));
  }
  CHECK(walk_entries(__jit_debug_descriptor) == Bytes{3, 2, 1, 0});
  CHECK(share_interface({}).code == ErrorCode::busy);
  held[2].reset();
  CHECK(walk_entries(__jit_debug_descriptor) == Bytes{3, 1, 0});
  held[0].reset();
  held[3].reset();
  CHECK(walk_entries(__jit_debug_descriptor) == Bytes{1});
  held[1].reset();
  CHECK(__jit_debug_descriptor.first == nullptr);
}

TEST_CASE("threads register beside another JIT under its lock") {
  const bool shares_lock = GENERATE(true, false);
  OtherJit::is_locked = !shares_lock;
  REQUIRE(!share_interface({&OtherJit::descriptor, OtherJit::register_code,
                            shares_lock ? OtherJit::lock : nullptr,
                            shares_lock ? OtherJit::unlock : nullptr}));
  const std::uint8_t mark = 9;
  JitEntry theirs{.object = &mark};
  OtherJit::descriptor.first = &theirs;
  OtherJit::entries_seen = 1;
  {
    const std::array threads{std::jthread(register_in_turns), std::jthread(register_in_turns),
                             std::jthread(register_in_turns)};
  }
  CHECK(OtherJit::faults == 0);
  CHECK(walk_entries(OtherJit::descriptor) == Bytes{9});
  CHECK(__jit_debug_descriptor.first == nullptr);
  CHECK(share_interface({.lock = OtherJit::lock}).code == ErrorCode::bad_option);
  CHECK(!share_interface({}));
}

TEST_CASE("exceptions and backtraces cross code that the process was told about") {
  if (host_target() != "x86_64" && host_target() != "aarch64") {
    SKIP_TEST("it runs generated code natively on x86_64 and aarch64 only");
  }
  count_frames();
  const int frames_from_here = frames_counted;
  const CallingStub walker(count_frames);
  const CallingStub thrower([] { throw 42; });
  const std::vector functions{walker.function, thrower.function};

  Registration registration;
  REQUIRE(!register_functions(functions, {}, Audience::debuggers, registration));
  walker();
  CHECK(frames_counted < frames_from_here);

  REQUIRE(!register_functions(functions, {}, Audience::debuggers_and_process, registration));
  walker();
  CHECK(frames_counted > frames_from_here);
  CHECK_THROWS_AS(thrower(), int);

  registration.reset();
  walker();
  CHECK(frames_counted < frames_from_here);
}

TEST_CASE("the C interface writes the same object as the C++ one") {
  const std::array<std::uint8_t, 2> expression{0x71, 0x08};
  const std::array<jitrig_line, 2> lines{{{0, 2, 0, nullptr}, {8, 5, 1, "b.js"}}};
  const std::array<jitrig_event, 2> events{
      {{4, JITRIG_OFFSET, 31, -8, nullptr, 0},
       {8, JITRIG_VAL_EXPRESSION, 30, 0, expression.data(), 2}}};
  const jitrig_function from_c{"f",
                               0x1000,
                               16,
                               "a.js",
                               lines.data(),
                               2,
                               events.data(),
                               2,
                               JITRIG_SIGNAL_FRAME | JITRIG_OWN_RETURN_COLUMN,
                               66,
                               0x2000,
                               0x3000,
                               0};
  const jitrig_options options{JITRIG_DEBUG_FRAME, JITRIG_RELOCATABLE, 5, 0, "/src"};
  void* object = nullptr;
  std::size_t size = 0;
  REQUIRE(jitrig_write_object("ppc64", &from_c, 1, &options, &object, &size) == JITRIG_OK);
  const Bytes written_by_c(static_cast<std::uint8_t*>(object),
                           static_cast<std::uint8_t*>(object) + size);
  std::free(object);

  const Function function{.name = "f",
                          .address = 0x1000,
                          .size = 16,
                          .file = "a.js",
                          .lines = {{0, 2}, {8, 5, "b.js", true}},
                          .events = {{4, FrameEvent::Kind::offset, 31, -8},
                                     {8, FrameEvent::Kind::val_expression, 30, 0, {0x71, 0x08}}},
                          .is_signal_frame = true,
                          .return_column = 66,
                          .descriptor = FunctionDescriptor{0x2000, 0x3000}};
  Bytes expected;
  REQUIRE(!write_object("ppc64", {&function, 1},
                        {.type = ObjectType::relocatable,
                         .frame_section = FrameSection::debug_frame,
                         .dwarf_version = 5,
                         .directory = "/src"},
                        expected));
  CHECK(written_by_c == expected);
}

TEST_CASE("the C interface returns its errors") {
  jitrig_function function{};
  function.name = "f";
  jitrig_registration* registration = nullptr;
  CHECK(jitrig_register(&function, 1, nullptr, &registration) == JITRIG_BAD_FUNCTION);
  CHECK_THAT(jitrig_error_message(), testing::contains("function 'f': its size"));
  CHECK(registration == nullptr);
  function.size = 4;
  CHECK(jitrig_register(&function, 1, nullptr, nullptr) == JITRIG_BAD_OPTION);
  CHECK(jitrig_register(nullptr, 1, nullptr, &registration) == JITRIG_BAD_OPTION);
  CHECK(jitrig_register(&function, SIZE_MAX, nullptr, &registration) == JITRIG_OUT_OF_MEMORY);
  CHECK(jitrig_register_object(nullptr, 4, &registration) == JITRIG_BAD_OPTION);
  const jitrig_event event{0, 256, 0, 0, nullptr, 0};
  function.event_count = 1;
  CHECK(jitrig_register(&function, 1, nullptr, &registration) == JITRIG_BAD_FUNCTION);
  function.events = &event;
  CHECK(jitrig_register(&function, 1, nullptr, &registration) == JITRIG_BAD_EVENT);
  jitrig_unregister(nullptr);

  std::uint32_t number = 0;
  CHECK(jitrig_find_register("arm64", "D8", &number) == JITRIG_OK);
  CHECK(number == 72);
  CHECK(jitrig_find_register("arm64", "rbx", &number) == JITRIG_BAD_OPTION);
}

} // namespace jitrig::emit
