// LLVM copies each dispatch into the handlers. There, `p` of one trip meets `p` of the next.
#include <stdio.h>
typedef unsigned long Word;

#ifdef __SIZEOF_INT128__
typedef unsigned __int128 __attribute__((may_alias, aligned(8))) Pair;

__attribute__((noinline)) Word pushing(Word *p, const unsigned char *code, Word a, Word b, Word c, Word key) {
  static void *const handlers[] = {&&push, &&pop, &&end};
  for (Word sum = 0;;) {
    sum = (((sum + p[0]) ^ a) + b) ^ c;
    a = sum + 1, b = sum + 2, c = sum + 3;
    goto *handlers[*code++];
  push:
    *(Pair *)p = (Pair)((a ^ key) * (b ^ key) * (c ^ key)) << 64 | key;
    p++;
    continue;
  pop:
    p--;
    continue;
  end:
    return sum;
  }
}

int main(void) {
  static Word stack[64];
  printf("%lu\n", pushing(stack, (unsigned char[]){0, 0, 0, 1, 0, 0, 2}, 3, 5, 7, 11));
}
#endif

Word striding(float *p, long stride, const unsigned char *code, float sum) {
  static void *const handlers[] = {&&push, &&pop, &&end};
  for (;;) {
    sum = sum * 3 + p[0];
    goto *handlers[*code++];
  push:
    p[1] = sum * sum;
    p += stride;
    continue;
  pop:
    p--;
    continue;
  end:
    return sum;
  }
}
