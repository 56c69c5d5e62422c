#include "harness/relay/channel.hpp"

#include "harness/support/error.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <thread>

namespace jitrig {
namespace {

constexpr std::size_t ring_size = std::size_t{1} << 22U;
constexpr std::size_t max_fragment = ring_size / 4;

/// A sender may be killed between the fragments of a batch.
struct FragmentHeader {
  std::uint32_t size = 0;
  bool is_first = false;
  bool is_last = false;
};

/// Holds a lock that another process may have died with. What it guards is whole all the same,
/// since a change takes effect only by its last store.
class RobustLock {
public:
  explicit RobustLock(pthread_mutex_t& mutex) : mutex_(mutex) {
    if (pthread_mutex_lock(&mutex) == EOWNERDEAD) {
      pthread_mutex_consistent(&mutex);
    }
  }
  RobustLock(const RobustLock&) = delete;
  RobustLock& operator=(const RobustLock&) = delete;
  ~RobustLock() { pthread_mutex_unlock(&mutex_); }

  static void prepare(pthread_mutex_t& mutex) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &attributes);
  }

private:
  pthread_mutex_t& mutex_;
};

/// False at the limit, or for a signal.
bool wait_on(sem_t& semaphore, std::chrono::nanoseconds limit) {
  const std::chrono::nanoseconds end = std::chrono::steady_clock::now().time_since_epoch() + limit;
  const timespec until{end.count() / std::nano::den, end.count() % std::nano::den};
  return sem_clockwait(&semaphore, CLOCK_MONOTONIC, &until) == 0;
}

} // namespace

struct Channel::Shared {
  std::array<char, 64> name; ///< Of jitrig's descriptor.
  std::atomic<std::uint64_t> last_id;
  std::atomic<std::uint64_t> instructions;

  pthread_mutex_t sending;
  sem_t reader_is_wanted;
  std::atomic<std::uint64_t> written;
  std::atomic<std::uint64_t> read;

  // One thread halts at a time, and answers requests here.
  pthread_mutex_t halting;
  sem_t requested;
  sem_t answered;
  bool resumes;
  bool is_readable;
  Address address;
  std::size_t size;
  std::array<std::uint8_t, 1U << 14U> data;

  std::array<std::uint8_t, ring_size> ring;
  // The settings follow.

  void copy_in(std::uint64_t position, const void* from, std::size_t count) {
    const std::size_t first = std::min(count, ring_size - position % ring_size);
    std::memcpy(&ring[position % ring_size], from, first);
    std::memcpy(ring.data(), static_cast<const std::uint8_t*>(from) + first, count - first);
  }
  void copy_out(std::uint64_t position, void* to, std::size_t count) const {
    const std::size_t first = std::min(count, ring_size - position % ring_size);
    std::memcpy(to, &ring[position % ring_size], first);
    std::memcpy(static_cast<std::uint8_t*>(to) + first, ring.data(), count - first);
  }
};

Channel::Channel(ByteView settings) : file_(memfd_create("jitrig-channel", MFD_CLOEXEC)) {
  if (ftruncate(file_.get(), static_cast<off_t>(sizeof(Shared) + settings.size())) != 0) {
    throw_system_error("cannot create shared memory for the evidence");
  }
  attach(file_.get());
  std::error_code ignored;
  fmt::format_to_n(shared_->name.data(), shared_->name.size() - 1, "/proc/{}/fd/{}",
                   std::filesystem::read_symlink("/proc/self", ignored).string(), file_.get());
  std::ranges::copy(settings, reinterpret_cast<std::uint8_t*>(shared_ + 1));
  RobustLock::prepare(shared_->sending);
  RobustLock::prepare(shared_->halting);
  for (sem_t* semaphore : {&shared_->reader_is_wanted, &shared_->requested, &shared_->answered}) {
    sem_init(semaphore, 1, 0);
  }
}

Channel::Channel(int file) { attach(file); }

Channel::~Channel() { munmap(shared_, size_); }

void Channel::attach(int file) {
  size_ = static_cast<std::size_t>(lseek(file, 0, SEEK_END));
  void* address = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (address == MAP_FAILED) {
    throw_system_error("cannot attach the shared memory for the evidence");
  }
  shared_ = static_cast<Shared*>(address);
}

FileDescriptor Channel::open_again() const {
  return FileDescriptor(file_.is_open() ? fcntl(file_.get(), F_DUPFD_CLOEXEC, 0)
                                        : open(shared_->name.data(), O_RDWR | O_CLOEXEC));
}

ByteView Channel::settings() const {
  return {reinterpret_cast<const std::uint8_t*>(shared_ + 1), size_ - sizeof(Shared)};
}

std::uint64_t Channel::new_id() { return ++shared_->last_id; }

std::uint64_t Channel::count_instructions(std::uint64_t more) {
  return shared_->instructions += more;
}

void Channel::wake_reader() { sem_post(&shared_->reader_is_wanted); }

void Channel::wait_for_reader(std::uint64_t position) {
  if (shared_->read >= position) {
    return;
  }
  wake_reader();
  // Should the reader die, this process is killed too.
  for (std::chrono::microseconds nap{20}; shared_->read < position;
       nap = std::min(2 * nap, std::chrono::microseconds{2000})) {
    std::this_thread::sleep_for(nap);
  }
}

void Channel::send(ByteView batch, bool awaits_reader) {
  std::uint64_t end = 0;
  {
    const RobustLock lock(shared_->sending);
    for (bool is_first = true; !batch.empty(); is_first = false) {
      const std::size_t size = std::min(batch.size(), max_fragment);
      const FragmentHeader header{static_cast<std::uint32_t>(size), is_first, size == batch.size()};
      const std::uint64_t begin = shared_->written;
      end = begin + sizeof header + size;
      wait_for_reader(end - std::min<std::uint64_t>(end, ring_size));
      shared_->copy_in(begin, &header, sizeof header);
      shared_->copy_in(begin + sizeof header, batch.data(), size);
      shared_->written = end;
      batch = batch.subspan(size);
      if (begin / max_fragment != end / max_fragment) {
        wake_reader();
      }
    }
  }
  if (awaits_reader) {
    wait_for_reader(end);
  }
}

void Channel::receive(const std::function<void(ByteView)>& handle) {
  for (const std::uint64_t end = shared_->written; shared_->read < end;) {
    FragmentHeader header;
    const std::uint64_t position = shared_->read;
    shared_->copy_out(position, &header, sizeof header);
    if (header.size > max_fragment) {
      throw Error("the evidence is damaged: the program has written over jitrig's memory");
    }
    const std::size_t kept = header.is_first ? 0 : partial_.size();
    partial_.resize(kept + header.size);
    shared_->copy_out(position + sizeof header, &partial_[kept], header.size);
    if (header.is_last) {
      handle(partial_);
    }
    shared_->read = position + sizeof header + header.size;
  }
}

void Channel::wait(std::chrono::milliseconds limit) { wait_on(shared_->reader_is_wanted, limit); }

std::vector<Address> Channel::halt(ByteView batch, Memory& memory) {
  const RobustLock lock(shared_->halting);
  // A thread that died in a halt may have left a request.
  while (sem_trywait(&shared_->requested) == 0) {
  }
  send(batch, false);
  wake_reader();
  for (;;) {
    while (sem_wait(&shared_->requested) != 0) {
    }
    const auto data = std::span(shared_->data).first(shared_->size);
    if (shared_->resumes) {
      std::vector<Address> addresses(data.size() / sizeof(Address));
      std::ranges::copy(data, reinterpret_cast<std::uint8_t*>(addresses.data()));
      return addresses;
    }
    shared_->is_readable = memory.read(shared_->address, data);
    sem_post(&shared_->answered);
  }
}

bool Channel::read_halted(Address address, std::span<std::uint8_t> into) {
  constexpr std::chrono::seconds patience{20};
  while (!into.empty()) {
    const std::size_t size = std::min(into.size(), shared_->data.size());
    shared_->resumes = false;
    shared_->address = address;
    shared_->size = size;
    sem_post(&shared_->requested);
    if (!wait_on(shared_->answered, patience)) {
      throw Error("the program ended while the debugger was looking at it");
    }
    if (!shared_->is_readable) {
      return false;
    }
    std::copy_n(shared_->data.begin(), size, into.begin());
    into = into.subspan(size);
    address += size;
  }
  return true;
}

void Channel::resume_halted(std::span<const Address> addresses) {
  shared_->resumes = true;
  shared_->size = std::min(addresses.size_bytes(), shared_->data.size());
  std::copy_n(reinterpret_cast<const std::uint8_t*>(addresses.data()), shared_->size,
              shared_->data.begin());
  sem_post(&shared_->requested);
}

} // namespace jitrig
