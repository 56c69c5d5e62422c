// Runs functions whose rows are wrong in threads, children and other programs. The first argument
// picks where. Nothing else in it is at fault.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WRONG(name)                                                                                \
  __attribute__((noipa)) void name(void) {                                                         \
    __asm__ volatile(".cfi_adjust_cfa_offset 16\n nop\n .cfi_adjust_cfa_offset -16");              \
  }
WRONG(part_wrong)
WRONG(part_wrong_in_thread)
WRONG(part_wrong_in_child)
WRONG(part_wrong_in_childs_thread)

__attribute__((noipa)) long part_right(long depth) {
  volatile long kept = depth;
  return depth == 0 ? 0 : part_right(depth - 1) + kept;
}

static void* run_function(void* function) {
  part_right(50);
  ((void (*)(void))function)();
  return NULL;
}

static void run_in_thread(void (*function)(void)) {
  pthread_t thread;
  pthread_create(&thread, NULL, run_function, (void*)function);
  pthread_join(thread, NULL);
}

static void* fork_and_work(void* unused) {
  for (int round = 0; round < 3; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      part_wrong_in_child();
      _exit(part_right(20) != 210);
    }
    run_function((void*)part_wrong_in_thread);
    int status = 1;
    if (waitpid(child, &status, 0) != child || status != 0) {
      abort();
    }
  }
  return unused;
}

static void race(void) {
  if (fork() == 0) {
    run_in_thread(part_wrong_in_childs_thread);
    _exit(0);
  }
  pthread_t workers[4];
  for (int i = 0; i < 4; ++i) {
    pthread_create(&workers[i], NULL, fork_and_work, NULL);
  }
  for (int i = 0; i < 4; ++i) {
    pthread_join(workers[i], NULL);
  }
}

int main(int count, char** words) {
  const char* part = count > 1 ? words[1] : "";
  part_right(3);
  if (strcmp(part, "wrong") == 0) {
    part_wrong();
  } else if (strcmp(part, "race") == 0) {
    race();
  } else if (strcmp(part, "fork") == 0 && fork() == 0) {
    part_wrong();
  } else if (strcmp(part, "vfork") == 0 && vfork() == 0) {
    execv(words[2], words + 2);
    _exit(127);
  } else if (strcmp(part, "spawn") == 0) {
    posix_spawn(&(pid_t){0}, words[2], NULL, NULL, words + 2, environ);
  } else if (strcmp(part, "exec") == 0) {
    execve(words[2], words + 2, (char*[]){NULL});
    perror("execve");
  } else if (strcmp(part, "killed") == 0 && fork() == 0) {
    part_wrong();
    kill(getpid(), SIGKILL);
  } else if (strcmp(part, "daemon") == 0) {
    if (fork() == 0) {
      setsid();
      printf("%d\n", getpid());
      fflush(stdout);
      usleep(100000);
      part_wrong();
      for (;;) {
        pause();
      }
    }
    return 0;
  } else if (strcmp(part, "close") == 0) {
    for (int descriptor = 0; descriptor < 4096; ++descriptor) {
      close(descriptor);
    }
    part_wrong();
  } else if (strcmp(part, "surroundings") == 0) {
    for (char** variable = environ; *variable != NULL; ++variable) {
      puts(*variable);
    }
    printf("%s opens %d\n", words[0], dup(1));
  }
  while (wait(NULL) > 0) {
  }
  return 0;
}
