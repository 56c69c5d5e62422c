// Keeps as many threads alive at once as its argument says.
#include <pthread.h>
#include <stdlib.h>

static pthread_barrier_t all_alive;

__attribute__((noipa)) long work(long depth) {
  volatile long kept = depth;
  return depth == 0 ? pthread_barrier_wait(&all_alive) : work(depth - 1) + kept;
}

static void* start(void* unused) {
  work(20);
  return unused;
}

int main(int count, char** words) {
  const unsigned total = count > 1 ? (unsigned)atoi(words[1]) : 1;
  pthread_t* threads = calloc(total, sizeof *threads);
  pthread_barrier_init(&all_alive, NULL, total);
  for (unsigned i = 0; i < total; ++i) {
    if (pthread_create(&threads[i], NULL, start, NULL) != 0) {
      return 3;
    }
  }
  for (unsigned i = 0; i < total; ++i) {
    pthread_join(threads[i], NULL);
  }
  return 0;
}
