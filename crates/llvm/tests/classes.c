// For each register class, values that have to be spilled and copied.
#include "harness.h"

#define TEN(STEM) STEM "0", STEM "1", STEM "2", STEM "3", STEM "4", STEM "5", STEM "6", STEM "7", STEM "8", STEM "9"
#define SIXTEEN(STEM) TEN(STEM), STEM "10", STEM "11", STEM "12", STEM "13", STEM "14", STEM "15"
// All but a frame pointer, and but those files of which a call preserves nothing.
#if defined(__aarch64__)
#define ALL TEN("x"), TEN("x1"), "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30", \
  TEN("v"), TEN("v1"), TEN("v2"), "v30", "v31"
#elif defined(__arm__) && defined(__ARM_FP)
#define ALL "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r8", "r9", "r10", "r12", "lr", SIXTEEN("q")
#elif defined(__arm__)
#define ALL "r0", "r1", "r2", "r3", "r4", "r5", "r6"
#elif defined(__AVX512F__)
// Masks would wait in any of these.
#define ALL "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", \
  TEN("xmm"), TEN("xmm1"), TEN("xmm2"), "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7"
#elif defined(__x86_64__)
#define ALL "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"
#elif defined(__i386__)
#define ALL "eax", "ebx", "ecx", "edx", "esi", "edi"
#elif defined(__riscv)
#define ALL "x1", "x5", "x6", "x7", "x9", TEN("x1"), TEN("x2"), "x30", "x31", TEN("f"), TEN("f1"), TEN("f2"), "f30", "f31"
#elif defined(__AVR__)
#define ALL "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", TEN("r1"), "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r30", "r31"
#endif
#define LOSE_REGISTERS() ({ scramble(); __asm__ volatile("" ::: ALL); })

#define KEEP(NAME, TYPE, CONSTRAINT) \
  APART void keep_##NAME(void *bytes) { \
    TYPE *cells = bytes, a = cells[0], b = cells[1], c = cells[2]; \
    __asm__ volatile("" : "+" CONSTRAINT(a), "+" CONSTRAINT(b), "+" CONSTRAINT(c)); \
    LOSE_REGISTERS(); \
    TYPE copy = a; \
    __asm__ volatile("" : "+" CONSTRAINT(copy)); \
    __asm__ volatile("" : "+" CONSTRAINT(a), "+" CONSTRAINT(b), "+" CONSTRAINT(c)); \
    cells[0] = c, cells[1] = copy, cells[2] = b, cells[3] = a; \
  }
#define KEEP_TUPLE(NAME, LOAD, STORE) \
  APART void keep_##NAME(void *bytes) { \
    __auto_type tuple = LOAD(bytes); \
    LOSE_REGISTERS(); \
    STORE((uint8_t *)bytes + 67, tuple); \
  }

typedef float Bytes16 __attribute__((vector_size(16)));
typedef float Bytes32 __attribute__((vector_size(32)));
typedef float Bytes64 __attribute__((vector_size(64)));

#if defined(__ARM_NEON)
#include <arm_neon.h>
#define NEON(DO, TUPLE) DO(float, float, "w") DO(double, double, "w") DO(vector, Bytes16, "w") \
  TUPLE(dd, vld2_u8, vst2_u8) TUPLE(ddd, vld3_u8, vst3_u8) TUPLE(dddd, vld4_u8, vst4_u8) \
  TUPLE(qq, vld2q_u8, vst2q_u8) TUPLE(qqq, vld3q_u8, vst3q_u8) TUPLE(qqqq, vld4q_u8, vst4q_u8)
#endif

#if defined(__ARM_NEON) && defined(__ARM_FEATURE_FP16_SCALAR_ARITHMETIC)
#define CASES(DO, TUPLE) DO(word, uint32_t, "r") DO(wide, uint64_t, "r") DO(half, _Float16, "w") NEON(DO, TUPLE)
#elif defined(__AVX512FP16__)
#define CASES(DO, TUPLE) DO(half, _Float16, "v") DO(float, float, "v") DO(double, double, "v") \
  DO(xmm, Bytes16, "v") DO(ymm, Bytes32, "v") DO(zmm, Bytes64, "v") \
  DO(mask8, uint8_t, "k") DO(mask16, uint16_t, "k") DO(mask32, uint32_t, "k") DO(mask64, uint64_t, "k")
#elif defined(__AVX__)
#define CASES(DO, TUPLE) DO(byte, uint8_t, "q") DO(short, uint16_t, "r") DO(word, uint32_t, "r") DO(long, long, "r") \
  DO(float, float, "x") DO(double, double, "x") DO(xmm, Bytes16, "x") DO(ymm, Bytes32, "x")
#elif defined(__riscv_zfh)
#define CASES(DO, TUPLE) DO(half, _Float16, "f") DO(float, float, "f") DO(double, double, "f")
#elif defined(__riscv)
#define CASES(DO, TUPLE) DO(long, long, "r") DO(float, float, "f") DO(double, double, "f")
#elif defined(__AVR__)
#define CASES(DO, TUPLE) DO(byte, uint8_t, "r") DO(short, uint16_t, "r")
#else
#define CASES(DO, TUPLE) DO(word, uint32_t, "r")
#endif
CASES(KEEP, KEEP_TUPLE)

#if defined(__aarch64__)
#define OWN_CASE
APART void keep_own(void *bytes) {
  unsigned __int128 *cells = bytes, old = __sync_val_compare_and_swap(cells, cells[0], cells[1]);
  uint8_t sum = vaddvq_u8(vld1q_u8(bytes));
  LOSE_REGISTERS();
  cells[2] = __sync_val_compare_and_swap(cells + 1, old, old + sum);
}
#elif defined(__ARM_FEATURE_FP16_SCALAR_ARITHMETIC)
#define OWN_CASE
APART void keep_own(void *bytes) {
  volatile _Float16 *cells = bytes;
  _Float16 sum = cells[3] = cells[0] + cells[1];
  LOSE_REGISTERS();
  cells[4] = sum + cells[5];
}
#elif defined(__x86_64__) || defined(__i386__)
#define OWN_CASE
APART void keep_own(void *bytes) {
  long double *cells = bytes, product = cells[0] * 3;
  __asm__ volatile("" ::: "memory");
  cells[1] = product * product;
  scramble();
  cells[2] = product / 7;
}
#endif

int test(void) {
  static _Alignas(64) uint8_t cells[256];
#define RUN(NAME, ...) fill(cells, sizeof cells), keep_##NAME(cells), show(#NAME, cells, sizeof cells);
  CASES(RUN, RUN)
#ifdef OWN_CASE
  RUN(own)
#endif
  return 0;
}
