// Functions that would spill less, or copy less, in an order that changes their meaning.
#include "harness.h"

#define FIVE(DO, N) DO(N##0) DO(N##1) DO(N##2) DO(N##3) DO(N##4)
#define EACH(DO) FIVE(DO, 1) FIVE(DO, 2) FIVE(DO, 3) FIVE(DO, 4) FIVE(DO, 5) FIVE(DO, 6) FIVE(DO, 7)
#define GET(N) uint32_t v##N = READ(N) * 3 + N;
#define PUT(N) WRITE(N, v##N);
// It reads 35 words before it writes the first. A test finds the accesses by their offsets, 8 N and 8 N + 804.
#define CROWDED(NAME, QUALIFIER, RESTRICT) \
  APART void NAME(QUALIFIER uint32_t *RESTRICT to, QUALIFIER uint32_t *RESTRICT from) { EACH(GET) EACH(PUT) }

#define READ(N) from[2 * N]
#define WRITE(N, VALUE) to[2 * N + 201] = VALUE
CROWDED(apart, , restrict)
CROWDED(overlapping, , )
CROWDED(by_volatile, volatile, restrict)

#undef READ
#undef WRITE
#define READ(N) __atomic_load_n(from + 2 * N, __ATOMIC_RELAXED)
#define WRITE(N, VALUE) __atomic_store_n(to + 2 * N + 201, VALUE, __ATOMIC_RELAXED)
CROWDED(by_atomics, , restrict)

#undef READ
#undef WRITE
#define READ(N) ({ uint32_t own; __asm__ volatile(".set read" #N ", 0" : "=r"(own) : "0"(N)); own; })
#define WRITE(N, VALUE) __asm__ volatile(".set write" #N ", 0" : : "r"(VALUE))
CROWDED(by_assembly, , restrict)

#undef READ
#undef WRITE
#define READ(N) from[2 * N]
#define WRITE(N, VALUE) to[2 * N + 201] = VALUE
APART void across_a_fence(uint32_t *to, uint32_t *from) {
  EACH(GET)
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  EACH(PUT)
}

#define BUMP(N) __atomic_fetch_add(from + 2 * N, N, __ATOMIC_RELAXED);
APART void across_updates(uint32_t *restrict to, uint32_t *restrict from) { EACH(GET) EACH(BUMP) EACH(PUT) }

// Accesses at two offsets from one register meet, since it steps between them.
APART uint32_t stepping(uint32_t *at, size_t step, int trips) {
  uint32_t a = 1, b = 2, c = 3;
  while (trips--) {
    at[1] = a ^ c, b += at[2];
    __asm__("" : "+r"(at));
    at += step;
    at[2] = b, c = c * 5 + at[0], a += at[1];
  }
  return a + b + c;
}

// Carries and choices pass through the flags.
#define WIDEN(N) uint64_t w##N = from[N] + sum; sum += w##N < sum ? w##N >> 7 : ~w##N;
#define FOLD(N) sum = (sum > w##N ? sum - w##N : sum << 1) + N;
APART uint64_t carrying(const uint64_t *from, uint64_t sum) {
  FIVE(WIDEN, 1) FIVE(WIDEN, 2) FIVE(WIDEN, 3) FIVE(FOLD, 3) FIVE(FOLD, 1) FIVE(FOLD, 2)
  return sum;
}

int test(void) {
  static void (*const crowded[])(uint32_t *, uint32_t *) = {apart, by_atomics, by_assembly, across_updates};
  static union { uint32_t words[800]; uint64_t longs[400]; } memory;
  uint32_t *words = memory.words;
  fill(words, sizeof memory);
  for (size_t at = 0; at < sizeof crowded / sizeof *crowded; at++) {
    crowded[at](words + 400, words);
    show("crowded", words, sizeof memory);
  }
  by_volatile(words, words + 400);
  for (int distance = 197; distance < 211; distance += 2) {
    overlapping(words + 10, words + 10 + distance);
    across_a_fence(words + 50, words + 50 + distance);
    words[0] += stepping(words + distance, 1, 40);
    memory.longs[1] = carrying(memory.longs + distance, words[distance]);
    show("meeting", words, sizeof memory);
  }
  return 0;
}
