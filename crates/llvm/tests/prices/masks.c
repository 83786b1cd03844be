// Ten AVX-512 masks live through a loop; only k1..k7 can predicate.
#include <immintrin.h>
#define ALL(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9)
void blend_rows(__m512i *out, const __m512i *in, const volatile __m512i *keys, long n) {
#define MAKE(i) __mmask16 m##i = _kxor_mask16(_mm512_cmplt_epi32_mask(keys[i], keys[10]), _mm512_cmplt_epi32_mask(keys[i], keys[11]));
    ALL(MAKE)
#pragma clang loop unroll(disable)
    for (long j = 0; j < n; j++) {
        __m512i x = in[j], s = x;
#define STEP(i) s = _mm512_mask_mullo_epi32(s, m##i, s, x);
        ALL(STEP)
        out[j] = s;
    }
}
