// The values have to change registers on a critical edge.
volatile int cells[3] = {10, 20, 30}, sink, mode;
__attribute__((noinline)) void rotate(void) {
  int v0 = cells[0], v1 = cells[1], v2 = cells[2];
  asm volatile("" ::"a"(v0), "d"(v1), "c"(v2));
  if (__builtin_expect(mode == 9, 1)) {
    asm volatile("" ::"a"(v0), "d"(v1), "c"(v2));
    asm volatile("" ::"a"(v1), "d"(v2), "c"(v0));
  }
  asm volatile("" ::"a"(v1), "d"(v2), "c"(v0));
  sink = v0;
}
int main(void) { rotate(); }
