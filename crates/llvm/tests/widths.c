// Values that are spilled at one width and read at another, and vectors whose lanes differ in size. Where memory is
// big-endian, a reload of the wrong kind gets other bytes.
#include "harness.h"

#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)

typedef uint8_t Bytes __attribute__((vector_size(16)));
typedef uint32_t Words __attribute__((vector_size(16)));
typedef uint16_t Halves __attribute__((vector_size(8)));
typedef float Reals __attribute__((vector_size(16)));

APART static uint32_t narrowed(const uint64_t *wide, int trips) {
#define DRAW_WIDE(N) uint64_t w##N = wide[N]; uint32_t n##N = w##N;
  EACH(DRAW_WIDE)
  uint64_t high = 0;
#define SUM_HIGH(N) high += w##N >> 32;
  scramble();
  EACH(SUM_HIGH)
  while (trips--) {
    scramble();
#define STEP(N) n##N = n##N * 3 + (uint32_t)high;
    EACH(STEP)
  }
  scramble();
#define FOLD(N) high = high * 5 + n##N;
  EACH(FOLD)
  return high ^ high >> 32;
}

APART static float first_lanes(const Reals *vectors, int trips) {
#define DRAW_REALS(N) Reals v##N = vectors[N] + vectors[15 - N]; float f##N = v##N[0];
  EACH(DRAW_REALS)
  scramble();
  Reals all = {0};
#define SUM_ALL(N) all += v##N;
  EACH(SUM_ALL)
  while (trips--) {
    scramble();
#define ADD(N) f##N += all[N % 4];
    EACH(ADD)
  }
  float sum = 0;
#define SUM_FIRST(N) sum += f##N;
  EACH(SUM_FIRST)
  return sum;
}

APART static void reinterpreted(Words *vectors, Halves *halves) {
#define DRAW_LANES(N) Words v##N = vectors[N] * 3; Halves h##N = halves[N] * 5;
  EACH(DRAW_LANES)
  scramble();
#define STORE(N) vectors[N] = (Words)((Bytes)v##N + (Bytes)vectors[15 - N]) + h##N[N % 4];
  EACH(STORE)
}

int test(void) {
  static uint64_t wide[16];
  static Words words[16];
  static Halves halves[16];
  static Reals reals[16];
  for (volatile int trips = 0; trips < 3; trips++) {
    fill(wide, sizeof wide), fill(words, sizeof words), fill(halves, sizeof halves);
    // Sums of small integers are exact in any order.
    for (int lane = 0; lane < 64; lane++)
      reals[lane / 4][lane % 4] = next() & 63;
    uint32_t word = narrowed(wide, trips);
    float real = first_lanes(reals, trips);
    reinterpreted(words, halves);
    show("narrowed", &word, sizeof word), show("first", &real, sizeof real), show("lanes", words, sizeof words);
  }
  return 0;
}
