// Prints through the C library, or without one on RV32, AVR and the big-endian machines.
#include "harness.h"

int test(void);

#if defined(__AVR__)
#include <avr/io.h>
static void put(char own) {
  loop_until_bit_is_set(UCSR0A, UDRE0);
  UDR0 = own;
}
// The simulator ends at a sleep from which nothing can wake it.
int main(void) {
  UCSR0B = 1 << TXEN0;
  test();
  __asm__ volatile("cli\n sleep");
}
#elif !__STDC_HOSTED__
#define CALL_LINUX(TRAP, NUMBER, FIRST, SECOND, THIRD)                                                                 \
  static void call_linux(long number, long first, const void *second, long third) {                                    \
    register long a __asm__(FIRST) = first, b __asm__(SECOND) = (long)second, c __asm__(THIRD) = third;                \
    register long n __asm__(NUMBER) = number;                                                                          \
    __asm__ volatile(TRAP : "+r"(a) : "r"(b), "r"(c), "r"(n) : "memory");                                              \
  }
#if defined(__arm__)
enum { WRITE = 4, EXIT = 1 };
CALL_LINUX("svc 0", "r7", "r0", "r1", "r2")
#elif defined(__aarch64__)
enum { WRITE = 64, EXIT = 93 };
CALL_LINUX("svc 0", "x8", "x0", "x1", "x2")
#else
enum { WRITE = 64, EXIT = 93 };
CALL_LINUX("ecall", "a7", "a0", "a1", "a2")
#endif
static void put(char own) { call_linux(WRITE, 1, &own, 1); }
void _start(void) { call_linux(EXIT, test(), 0, 0); }
uintptr_t __stack_chk_guard = 0x5a3c;
void __stack_chk_fail(void) { show("smashed", "", 0); }
void *memset(void *to, int byte, size_t size) {
  for (volatile char *at = to; size--;)
    *at++ = byte;
  return to;
}
void *memcpy(void *to, const void *from, size_t size) {
  for (size_t at = 0; at < size; at++)
    ((volatile char *)to)[at] = ((const char *)from)[at];
  return to;
}
#else
#include <stdio.h>
static void put(char own) { putchar(own); }
int main(void) { return test(); }
#endif

uint32_t next(void) {
  static uint32_t state = 2463534242;
  state ^= state << 13, state ^= state >> 17, state ^= state << 5;
  return state;
}

// No byte is 0, which is what a reload that is too narrow leaves. Nor does any make a NaN, whose bits a move may change.
void fill(void *bytes, size_t size) {
  for (uint8_t *at = bytes; size--;)
    *at++ = (next() & 0x3f) | 0x81;
}

void show(const char *name, const void *bytes, size_t size) {
  uint32_t digest = 2166136261;
  for (const uint8_t *at = bytes; size--;)
    digest = (digest ^ *at++) * 16777619;
  while (*name)
    put(*name++);
  put(' ');
  for (int shift = 0; shift < 32; shift += 4)
    put('a' + (digest >> shift & 15));
  put('\n');
}

void scramble(void) {
  static volatile float reals[16];
  static volatile unsigned words[16];
#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)
#define LOAD(N) float real##N = reals[N]; unsigned word##N = words[N];
#define STORE(N) reals[N] = real##N, words[N] = word##N;
  EACH(LOAD) EACH(STORE)
}
