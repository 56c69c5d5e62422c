// Asks the kernel what QEMU alone would answer otherwise, and prints a line for each. No line
// depends on the CPU. It writes files in the working folder.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORDS(...) ((char*[]){__VA_ARGS__, NULL})
enum { page = 65536, code_size = 64, megabyte = 1 << 20 };
static char self[4096];

static void must(int holds) {
  if (!holds) {
    perror("probe");
    _exit(9);
  }
}

// Code that is rewritten.

__attribute__((noinline, aligned(code_size))) int gives_one(void) { return 1; }
__attribute__((noinline, aligned(code_size))) int gives_two(void) { return 2; }

#if defined __powerpc64__ && _CALL_ELF != 2
static const void* code_of(int (*function)(void)) { return *(void**)function; }
static int run(char* code) {
  __builtin___clear_cache(code, code + code_size);
  void* volatile descriptor[3] = {code};
  return ((int (*)(void))descriptor)();
}
#else
static const void* code_of(int (*function)(void)) { return (void*)((uintptr_t)function & ~1UL); }
static int run(char* code) {
  __builtin___clear_cache(code, code + code_size);
  return ((int (*)(void))(code + ((uintptr_t)gives_one & 1)))();
}
#endif

static char* map(int file, int protection, int flags) {
  char* start = mmap(NULL, page, protection, flags, file, 0);
  must(start != MAP_FAILED);
  return start;
}

static int file_with_one(int file) {
  must(ftruncate(file, page) == 0 && pwrite(file, code_of(gives_one), code_size, 0) == code_size);
  return file;
}

static void through_mapping(int file, char* code) {
  memcpy(map(file, PROT_READ | PROT_WRITE, MAP_SHARED), code_of(gives_two), code_size);
}
static void by_write(int file, char* code) {
  must(write(file, code_of(gives_two), code_size) == code_size);
}
static void by_child(int file, char* code) {
  if (fork() == 0) {
    through_mapping(file, code);
    _exit(0);
  }
  wait(NULL);
}
static void through_memory_file(int file, char* code) {
  const int memory = open("/proc/self/mem", O_RDWR);
  must(pwrite64(memory, code_of(gives_two), code_size, (uintptr_t)code) == code_size);
}

static void rewrite(int file, int flags, void (*change)(int, char*)) {
  char* code = map(file_with_one(file), PROT_READ | PROT_EXEC, flags);
  const int before = run(code);
  change(file, code);
  printf("%d then %d\n", before, run(code));
}

static void rewrite_own_memory(void) {
  char* code = map(-1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  memcpy(code, code_of(gives_one), code_size);
  mprotect(code, page, PROT_READ | PROT_EXEC);
  const int before = run(code);
  through_memory_file(-1, code);
  printf("%d then %d\n", before, run(code));
}

static void* stay(void* unused) {
  pause();
  return unused;
}

/// Maps both ends of each hole that /proc/self/maps shows above this program.
static void fill_holes(void) {
  // The kernel's first choice for whatever an emulator maps next.
  char* freed = mmap(NULL, 3 * 64 * megabyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  must(munmap(freed + 64 * megabyte, 64 * megabyte) == 0);
  static char text[megabyte];
  must(fread(text, 1, sizeof text - 1, fopen("/proc/self/maps", "r")) > 0);
  // An emulator maps memory for each thread, though this one's stack needs none.
  static _Alignas(64) char stack[megabyte];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, sizeof stack);
  pthread_t thread;
  must(pthread_create(&thread, &attributes, stay, NULL) == 0);
  const unsigned long size = sysconf(_SC_PAGESIZE);
  unsigned long start = 0, end = 0, previous = 0;
  int refused = 0;
  for (char* line = text; sscanf(line, "%lx-%lx", &start, &end) == 2 && (long)start > 0;
       line = strchr(line, '\n') + 1) {
    for (int is_top = 0; is_top < 2 && previous != 0 && previous < start; ++is_top) {
      void* place = (void*)(is_top ? start - size : previous);
      refused +=
          mmap(place, size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != place;
    }
    previous = end;
  }
  printf("%d refused\n", refused);
}

// Stacks.

static int descend(int kilobytes) {
  volatile char room[4096];
  room[0] = 1;
  return kilobytes <= 0 ? 0 : descend(kilobytes - 4) + room[0];
}

static void limit_stack(rlim_t size) {
  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = size;
  must(setrlimit(RLIMIT_STACK, &limit) == 0);
}

// Starting programs.

static void again(char* question) { execv(self, WORDS("name", question)); }

static int copy_of_self(int file) {
  char piece[page];
  const int original = open(self, O_RDONLY | O_CLOEXEC);
  for (ssize_t size = 0; (size = read(original, piece, sizeof piece)) > 0;) {
    must(write(file, piece, size) == size);
  }
  return file;
}

static char* script(char* name, const char* text) {
  FILE* file = fopen(name, "w");
  fputs(text, file);
  fchmod(fileno(file), 0755);
  fclose(file);
  return name;
}

static void spawn_missing(void) {
  pid_t child = 0;
  puts(strerror(posix_spawn(&child, "./absent", NULL, NULL, WORDS("name"), environ)));
}

static void write_in_vfork(void) {
  static volatile int order;
  if (vfork() == 0) {
    usleep(20000);
    order = 1;
    _exit(0);
  }
  printf("%d\n", order);
}

static const int awkward_signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGQUIT, SIGPIPE, 40, 64};

static void print_signals(void) {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (size_t index = 0; index < sizeof awkward_signals / sizeof(int); ++index) {
    const int ignored = signal(awkward_signals[index], SIG_DFL) == SIG_IGN;
    printf("%c%c ", ignored ? 'i' : '-', sigismember(&blocked, awkward_signals[index]) ? 'b' : '-');
  }
  puts("");
}

static void set_signals(int ignores) {
  for (size_t index = 0; index < sizeof awkward_signals / sizeof(int); ++index) {
    ignores ? (void)signal(awkward_signals[index], SIG_IGN) : (void)sighold(awkward_signals[index]);
  }
  again("signals");
}

static void print_descriptors(void) {
  for (int file = 0; file < 1100; ++file) {
    if (fcntl(file, F_GETFD) >= 0) {
      printf("%d ", file);
    }
  }
  puts("");
}

static void enter_namespaces(void) {
  const int flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWPID;
  if (unshare(flags) == 0 && fork() == 0) {
    syscall(SYS_close_range, 3, ~0U, 0);
    dup2(1, 1023);
    again("descriptors");
  }
  wait(NULL);
}

static void change_root(void) {
  mkdir("root", 0755);
  close(copy_of_self(open("root/copy", O_WRONLY | O_CREAT | O_TRUNC, 0755)));
  if (unshare(CLONE_NEWUSER) == 0 && chroot("root") == 0 && chdir("/") == 0) {
    execv("/copy", WORDS("name", "folder"));
  }
}

static void answer(const char* question) {
  char text[4096] = "";
  if (strcmp(question, "signals") == 0) {
    print_signals();
  } else if (strcmp(question, "descriptors") == 0) {
    print_descriptors();
  } else if (strcmp(question, "descend") == 0) {
    printf("%d\n", descend(20000));
  } else if (strcmp(question, "self") == 0) {
    execv("/proc/self/exe", WORDS("name", "file"));
  } else if (strcmp(question, "file") == 0) {
    puts(strrchr(self, '/'));
  } else if (strcmp(question, "folder") == 0) {
    puts(getcwd(text, sizeof text));
  } else if (strcmp(question, "comm") == 0) {
    prctl(PR_GET_NAME, text);
    puts(text);
  } else {
    for (char** variable = environ; *variable; ++variable) {
      printf("[%s]", *variable);
    }
    puts("");
  }
}

/// The statement runs in a child, whose standard error is shown too.
#define PROBE(name, statement)                                                                     \
  printf("%s: ", name);                                                                            \
  if (fork() == 0) {                                                                               \
    dup2(1, 2);                                                                                    \
    errno = 0;                                                                                     \
    statement;                                                                                     \
    _exit(errno != 0 && puts(strerror(errno)) < 0);                                                \
  }                                                                                                \
  wait(&status);                                                                                   \
  if (WIFSIGNALED(status)) {                                                                       \
    puts(sigabbrev_np(WTERMSIG(status)));                                                          \
  }

int main(int count, char** words) {
  setvbuf(stdout, NULL, _IONBF, 0);
  (void)!readlink("/proc/self/exe", self, sizeof self - 1);
  if (count > 1) {
    answer(words[1]);
    return 0;
  }
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  int status = 0;
  const int new_file = O_RDWR | O_CREAT | O_TRUNC;
  PROBE("second mapping of a memfd", rewrite(memfd_create("m", 0), MAP_SHARED, through_mapping));
  PROBE("second mapping of a file",
        rewrite(open("f", new_file, 0600), MAP_SHARED, through_mapping));
  PROBE("write", rewrite(memfd_create("m", 0), MAP_SHARED, by_write));
  PROBE("write under a private mapping", rewrite(memfd_create("m", 0), MAP_PRIVATE, by_write));
  PROBE("another process's mapping", rewrite(memfd_create("m", 0), MAP_SHARED, by_child));
  PROBE("/proc/self/mem", rewrite_own_memory());
  PROBE("holes in the map", fill_holes());

  PROBE("stack limit kept", (limit_stack(8 * megabyte), again("descend")));
  PROBE("raised by the parent", (limit_stack(64 * megabyte), again("descend")));
  PROBE("unlimited", (limit_stack(RLIM_INFINITY), again("descend")));
  PROBE("raised while running", (limit_stack(64 * megabyte), answer("descend")));

  PROBE("posix_spawn", (spawn_missing(), errno = 0));
  PROBE("vfork", write_in_vfork());
  PROBE("memfd",
        fexecve(copy_of_self(memfd_create("m", MFD_CLOEXEC)), WORDS("n", "self"), environ));
  PROBE("/dev/fd",
        (dup3(open(self, O_RDONLY), 9, O_CLOEXEC), execv("/dev/fd/9", WORDS("n", "file"))));
  unlink("link");
  must(symlink(self, "link") == 0);
  PROBE("comm", execv("link", WORDS("n", "comm")));
  PROBE("no following",
        syscall(SYS_execveat, AT_FDCWD, "link", WORDS("n", "file"), environ, AT_SYMLINK_NOFOLLOW));
  PROBE("empty path", syscall(SYS_execveat, open(self, O_RDONLY), "", WORDS("n", "file"), NULL, 0));
  PROBE("busy", (copy_of_self(open("busy", new_file, 0755)), execv("busy", WORDS("n", "file"))));
  PROBE("environment", execve(self, WORDS("n", "?"), WORDS("A=1", "bare", "A=2", "LD_X=3")));
  PROBE("no #!", execv(script("plain", "echo no\n"), WORDS("n")));
  PROBE("#! with no end", execv(script("open", "#!/bin/echo a  b "), WORDS("n", "c")));
  PROBE("script by descriptor",
        (dup2(open(script("s", "#!/bin/echo\n"), O_RDONLY), 9), fexecve(9, WORDS("n"), environ)));
  PROBE("script by a descriptor that closes",
        fexecve(open("s", O_RDONLY | O_CLOEXEC), WORDS("n"), environ));

  PROBE("ignored signals", set_signals(1));
  PROBE("blocked signals", set_signals(0));
  PROBE("abort", abort());
  PROBE("descriptors", (close(0), again("descriptors")));
  PROBE("namespaces", enter_namespaces());
  PROBE("root", change_root());
  return 0;
}
