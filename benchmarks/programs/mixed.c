// Recursion, sorting through a pointer, hashing and a small interpreter. It needs no library and no
// writable data, so that it runs as a scenario's function on every target.
typedef unsigned Word;
#define FUNCTION static __attribute__((noinline))

FUNCTION Word fibonacci(Word n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

FUNCTION int is_less(Word left, Word right) { return left < right; }

FUNCTION void sort(Word* values, int count, int (*volatile less)(Word, Word)) {
  while (count > 1) {
    const Word pivot = values[count - 1];
    int low = 0;
    for (int i = 0; i < count; ++i) {
      if (i == count - 1 || less(values[i], pivot)) {
        const Word value = values[i];
        values[i] = values[low];
        values[low++] = value;
      }
    }
    sort(values, low - 1, less);
    values += low;
    count -= low;
  }
}

FUNCTION Word hash(const unsigned char* bytes, int count) {
  Word sum = 5381;
  for (int i = 0; i < count; ++i) {
    sum = sum * 33 ^ bytes[i];
  }
  return sum;
}

FUNCTION Word interpret(const Word* code, int count) {
  Word stack[8];
  Word top = 0;
  for (int i = 0; i < count; ++i) {
    const Word operation = code[i] >> 4 & 3;
    if (i < 8 || operation == 0) {
      stack[i & 7] = top ^ code[i];
    } else if (operation == 1) {
      top += stack[code[i] & 7];
    } else if (operation == 2) {
      top = top << 1 | top >> 31;
    } else {
      top ^= hash((const unsigned char*)&code[i], 4);
    }
  }
  return top;
}

long mixed(long rounds) {
  Word values[512];
  Word state = 1;
  for (long round = 0; round < rounds; ++round) {
    for (int i = 0; i < 512; ++i) {
      state ^= state << 13, state ^= state >> 17, state ^= state << 5;
      values[i] = state;
    }
    sort(values, 512, is_less);
    state += fibonacci(14) + hash((unsigned char*)values, sizeof values) + interpret(values, 512);
    state |= 1;
  }
  return state & 0xff;
}
