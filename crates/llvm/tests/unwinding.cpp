// Values that live into landing pads, while those after each call want the same registers.
extern "C" {
#include "harness.h"
int test(void);
}

struct Small { uint32_t code; };
struct Large { uint64_t words[3]; };

// It leaves other values in the registers that it may, and in those that the unwinder has to restore.
APART static uint32_t risk(uint32_t odds) {
  volatile uint32_t kept[] = {next(), next(), next(), next(), next(), next()};
  uint32_t a = kept[0], b = kept[1], c = kept[2], d = kept[3], e = kept[4], f = kept[5];
  scramble();
  uint32_t draw = next();
  if (draw % odds == 0)
    throw Small{a + b * c};
  if (draw % odds == 1)
    throw Large{{d, e, f}};
  return draw ^ a ^ b ^ c ^ d ^ e ^ f;
}

struct Guard {
  uint32_t &log, own;
  ~Guard() { log = log * 31 + own; }
};

#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13)
#define DRAW(N) uint32_t v##N = next();
#define STEP(N) v##N = v##N * (2 * N + 3) + risk(23);
#define MIX(N) sum = sum * 33 + v##N;

// Each call has the same pad, which sees another version of each value.
APART static uint32_t one_pad() {
  EACH(DRAW)
  uint32_t sum = 0;
  try {
    EACH(STEP)
  } catch (const Small &thrown) {
    sum = thrown.code;
  } catch (...) {
    sum = 7;
  }
  EACH(MIX)
  return sum;
}

// Only the pad reads the first values, so their registers are free once the call returns.
APART static uint32_t dead_after_the_call() {
  uint32_t a = next(), b = next(), c = next(), d = next(), result;
  try {
    result = risk(4);
  } catch (...) {
    return a * b + c * d + 1000003;
  }
  EACH(DRAW)
  uint32_t sum = result;
  EACH(MIX)
  return sum;
}

APART static double in_a_loop(int trips) {
  double x = next() % 100, y = next() % 100;
  uint64_t wide = next();
  for (int trip = 0; trip < trips; trip++)
    try {
      x += risk(5) % 16;
      wide = wide * 5 + risk(7);
      y += x / 4;
    } catch (const Small &thrown) {
      y -= thrown.code % 8;
    } catch (const Large &thrown) {
      wide ^= thrown.words[trip % 3] << 20;
    }
  return x * 3 + y + uint32_t(wide >> 16) % 1000;
}

APART static uint32_t with_cleanups(uint32_t &log, int depth) {
  Guard first{log, next()};
  uint32_t sum = risk(9);
  Guard second{log, sum};
  try {
    sum += depth ? with_cleanups(log, depth - 1) : risk(3);
  } catch (const Large &) {
    log += sum + risk(11);
    throw;
  }
  return sum + first.own;
}

int test(void) {
  for (int round = 0; round < 40; round++) {
    uint32_t results[4] = {one_pad(), dead_after_the_call()};
    double real = in_a_loop(round);
    try {
      results[2] = with_cleanups(results[3], round % 4);
    } catch (...) {
      results[2] = round;
    }
    show("words", results, sizeof results);
    show("real", &real, sizeof real);
  }
  return 0;
}
