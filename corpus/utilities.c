// xxHash, stb_sprintf, stb_ds, stb_c_lexer and stb_perlin.
#define XXH_STATIC_LINKING_ONLY
#define typeof __typeof__
#include "digest.h"
#include "stb_c_lexer.h"
#include "stb_ds.h"
#include "stb_perlin.h"
#include "stb_sprintf.h"
#include "xxhash.h"

static void hashes(const uint8_t *data, size_t size) {
  uint8_t secret[XXH3_SECRET_DEFAULT_SIZE];
  XXH3_generateSecret(secret, sizeof secret, data, size + 1), see(secret, sizeof secret);
  XXH3_generateSecret_fromSeed(secret, size);
  SEE(XXH32(data, size, 7)), SEE(XXH64(data + 1, size, 7)), SEE(XXH128(data, size, 7));
#define STREAM(family, state, reset) \
  reset, family##_update(state, data, size / 3), family##_update(state, data + 9, size), SEE(family##_digest(state))
#define CLASSIC(family) do { \
    family##_state_t *state = family##_createState(), copy; \
    family##_canonical_t canonical; \
    STREAM(family, state, family##_reset(state, 5)), family##_copyState(&copy, state), family##_freeState(state); \
    family##_canonicalFromHash(&canonical, family##_digest(&copy)), SEE(family##_hashFromCanonical(&canonical)); \
  } while (0)
#define THIRD(family) do { \
    SEE(family(data, size)), SEE(family##_withSeed(data, size, 3)), SEE(family##_withSecret(data, size, secret, sizeof secret)); \
    SEE(family##_withSecretandSeed(data, size, secret, sizeof secret, 3)); \
    XXH3_state_t *state = XXH3_createState(); \
    STREAM(family, state, family##_reset(state)), STREAM(family, state, family##_reset_withSeed(state, 3)); \
    STREAM(family, state, family##_reset_withSecret(state, secret, sizeof secret)); \
    STREAM(family, state, family##_reset_withSecretandSeed(state, secret, sizeof secret, 3)), XXH3_freeState(state); \
  } while (0)
  CLASSIC(XXH32); CLASSIC(XXH64); THIRD(XXH3_64bits); THIRD(XXH3_128bits);
}

static void containers(void) {
  int *list = 0;
  struct { int key, value; } *numbers = 0;
  struct { char *key; int value; } *words = 0;
  sh_new_arena(words);
  hmdefault(numbers, -1);
  for (int i = 0; i < 3000; i++) {
    char word[32];
    int key = roll(900), other = roll(900);
    sprintf(word, "word %u", roll(700));
    arrput(list, key), hmput(numbers, key, i), shput(words, word, i);
    if (i % 3 == 0)
      SEE(hmdel(numbers, other)), SEE(shdel(words, word));
    SEE(hmget(numbers, other) + shgeti(words, "word 7") + list[i / 2]);
  }
  arrfree(list), hmfree(numbers), shfree(words);
  show("containers");
}

static void text(void) {
  char line[400], store[100];
  stbsp_set_separators('\'', '.');
  for (int i = 0; i < 200; i++) {
    double number = (roll(2000000) - 1e6) / (1 + roll(1 << roll(30)));
    see(line, stbsp_sprintf(line, "%d|%-8x|%'lld|%f|%12.3e|%g|%a|%.5s|%c|%$d|%b", i, roll(1 << 30), (long long)digest, number, number, number, number, "strings", 'a' + i % 26, i << 12, i));
    SEE(stbsp_snprintf(line, 10 + i % 20, "%+.*f and more", i % 9, number)), see(line, 9), SEE(stbsp_snprintf(0, 0, "%o", i));
  }
  const char *source = "int f(x) { /* a */ return x[0x1f] >>= 1.5e3 + 017 != 'c' && \"a\\tb\" -> y++; } // b\n#if 1\nz";
  stb_lexer lexer;
  stb_lex_location location;
  stb_c_lexer_init(&lexer, source, source + strlen(source), store, sizeof store);
  while (stb_c_lexer_get_token(&lexer))
    SEE(lexer.token), stb_c_lexer_get_location(&lexer, lexer.where_firstchar, &location), SEE(location);
  show("text");
}

int main(void) {
  uint8_t *data = picture(100, 100, 1, 256);
  for (size_t size = 0; size < 9000; size += 1 + size / 3)
    hashes(data, size);
  show("hashes");
  containers();
  text();
  for (float x = -3; x < 3; x += .07f) {
    SEE(stb_perlin_noise3(x, x * x, 1, 0, 4, 0)), SEE(stb_perlin_noise3_seed(x, 2, -x, 0, 0, 0, 9));
    SEE(stb_perlin_ridge_noise3(x, 1, x, 2, .5f, 1, 4)), SEE(stb_perlin_fbm_noise3(x, x, .5f, 2, .5f, 4));
    SEE(stb_perlin_turbulence_noise3(.2f, x, x, 2, .5f, 4)), SEE(stb_perlin_noise3_wrap_nonpow2(x, x, -x, 3, 5, 7, 1));
  }
  show("noise");
}
