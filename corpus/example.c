// A small file to import. It needs no C library.
#include <stddef.h>
#include <stdint.h>

uint32_t scramble(uint32_t word);

uint32_t checksum(const uint8_t *bytes, size_t count, uint32_t seed) {
  uint32_t low = seed & 0xffff, high = seed >> 16;
  for (size_t at = 0; at < count; at++) {
    low += bytes[at];
    high += low;
    if (high >= 0x80000000u) {
      low = scramble(low) % 65521;
      high = scramble(high) % 65521;
    }
  }
  return high << 16 | low;
}

void blend(uint8_t *restrict out, const uint8_t *restrict rgba, size_t pixels) {
  for (size_t at = 0; at < pixels; at++)
    for (int channel = 0; channel < 3; channel++)
      out[3 * at + channel] = rgba[4 * at + channel] * rgba[4 * at + 3] >> 8;
}

void sort(int *items, int count, int (*before)(int, int)) {
  for (int gap = count / 2; gap > 0; gap /= 2)
    for (int next = gap; next < count; next++) {
      int item = items[next], at = next;
      for (; at >= gap && before(item, items[at - gap]); at -= gap)
        items[at] = items[at - gap];
      items[at] = item;
    }
}
