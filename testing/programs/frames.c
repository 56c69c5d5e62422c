/* The shapes of frame that compilers make, with no need of a library. */

#define APART __attribute__((noinline))

long helper(long);

struct triple {
  long first, second, third;
};

APART long frames_leaf(long n) { return (n ^ (n >> 3)) + 1; }

APART long frames_many_saves(long n) {
  long a = helper(n), b = helper(a + 1), c = helper(b + 2), d = helper(c + 3), e = helper(d + 4);
  long f = helper(e + 5), g = helper(f + 6);
  return a + (b ^ c) + (d ^ e) + (f ^ g) + n;
}

APART long frames_shrink_wrapped(long n) {
  if (__builtin_expect(n < 2, 1)) {
    return n;
  }
  return helper(n) + helper(n + 1);
}

APART long frames_tail_call(long n) { return frames_leaf(helper(n) + 2); }

APART long frames_recursive(long n) {
  return n < 2 ? helper(n) : frames_recursive(n - 1) ^ (frames_recursive(n - 2) + n);
}

APART long frames_large(long n) {
  volatile char buffer[70000];
  buffer[n] = 1;
  buffer[69999] = (char)helper(n);
  return buffer[n] + buffer[69999];
}

APART long frames_variable(long n) {
  long sum = 0;
  for (long size = 1; size < n; ++size) {
    volatile long items[size * 4];
    items[size] = helper(size);
    sum += items[size];
  }
  return sum;
}

APART long frames_alloca(long n) {
  volatile char* bytes = __builtin_alloca((unsigned long)n * 16 + 1);
  bytes[n] = 3;
  return helper(n) + bytes[n];
}

APART long frames_aligned(long n) {
  volatile long items[2] __attribute__((aligned(64)));
  items[n & 1] = helper(n);
  return items[n & 1];
}

APART long frames_switch(long n) {
  switch (n) {
  case 0:
    return helper(n) + 7;
  case 1:
    return frames_leaf(n + 3);
  case 2:
    n = helper(n + 9);
    /* fall through */
  case 3:
    return helper(n) ^ helper(n + 1);
  case 4:
    return 5;
  case 5:
    return frames_tail_call(n) - n;
  case 6:
    return helper(n << 2) - 1;
  default:
    return -n;
  }
}

APART long frames_floating(long n) {
  volatile double seed = (int)n;
  double a = seed + seed, b = seed * seed;
  long result = helper(n);
  a += (int)helper(result);
  return (int)(a + b);
}

APART long frames_variadic(int count, ...) {
  __builtin_va_list list;
  __builtin_va_start(list, count);
  long sum = 0;
  while (count-- > 0) {
    sum += __builtin_va_arg(list, long);
  }
  __builtin_va_end(list);
  return helper(sum) + 1;
}

APART struct triple frames_structure(long n) { return (struct triple){n, helper(n), n + 2}; }

APART __attribute__((noreturn)) void frames_never_returns(long n) {
  for (;;) {
    helper(n);
  }
}

APART long frames_guarded(long n) {
  if (n > 1000) {
    frames_never_returns(n);
  }
  return n > 1 ? helper(n) + n : 0;
}

long frames(long n) {
  long sum = frames_many_saves(n) + frames_recursive(n) + frames_large(n) + frames_variable(n);
  sum += frames_alloca(n) + frames_alloca(n + 4) + frames_aligned(n) + frames_floating(n);
  sum += frames_variadic(9, n, 1L, 2L, 3L, 4L, 5L, 6L, 7L, sum) + frames_structure(n).second;
  for (long index = 0; index < 8; ++index) {
    sum += frames_switch(index) +
           (index < 3 ? frames_shrink_wrapped(index) + frames_guarded(index) : 0);
  }
  return sum;
}

#ifdef WITH_MAIN
APART long helper(long n) {
  __asm__ volatile("" : "+r"(n)::"memory");
  return n;
}

int main(int count, char** arguments) {
  (void)arguments;
  return frames(count + 2) == 0;
}
#endif
