// What the test programs share. Each prints digests of all that a library returns, and is compiled by clang alone.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A profile is taken on other input.
#ifdef TRAINING
static uint64_t digest = 1, dice = 2;
#else
static uint64_t digest = 1, dice = 1;
#endif

static inline void see(const void *data, size_t size) {
  for (size_t i = 0; data && i < size; i++)
    digest = (digest ^ ((const uint8_t *)data)[i]) * 1099511628211u;
}

#define SEE(expression) ({ __auto_type seen = (expression); see(&seen, sizeof seen); })
#define NEED(condition) do { if (!(condition)) { printf("failed: %s\n", #condition); exit(1); } } while (0)

static inline void show(const char *stage) { printf("%s %016llx\n", stage, (unsigned long long)digest); }

// The size is worked out after the data, which may set it.
#define see_and_free(data, size) ({ void *owned = (data); NEED(owned); see(owned, size); free(owned); })

static inline unsigned roll(unsigned sides) {
  dice = dice * 6364136223846793005u + 1442695040888963407u;
  return (dice >> 33) % sides;
}

// Gradients, edges, flat areas and noise, with at most so many levels in each channel.
static inline uint8_t *picture(int width, int height, int channels, int levels) {
  uint8_t *pixels = malloc(width * height * channels), *next = pixels;
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++)
      for (int c = 0; c < channels; c++) {
#ifdef TRAINING
        int kinds[] = {x * x / 9 + roll(30), 200 - 50 * c, 2 * y + c * x, (x / 2 + y / 7) % 3 * 100 + roll(4)};
#else
        int kinds[] = {3 * x + c * y, (x / 5 + y / 3 + c) % 2 * 255, 40 * c + 90, x * y / 4 + roll(60)};
#endif
        *next++ = (uint8_t)kinds[(x / 24 + 3 * (y / 20)) % 4] / (256 / levels) * (255 / (levels - 1));
      }
  return pixels;
}

static inline uint8_t *read_file(const char *path, int *size) {
  FILE *file = fopen(path, "rb");
  NEED(file && fseek(file, 0, SEEK_END) == 0);
  uint8_t *data = malloc(*size = ftell(file));
  rewind(file);
  NEED(fread(data, *size, 1, file) == 1);
  fclose(file);
  return data;
}
