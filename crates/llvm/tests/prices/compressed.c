// Eight counters stepped through two pointers.
void step(int *restrict to, const int *restrict from) {
    int a = from[0] + 1, b = from[1] + 2, c = from[2] + 3, d = from[3] + 4, e = from[4] + 5, f = from[5] + 6, g = from[6] + 7, h = from[7] + 8;
    to[0] = a; to[1] = b; to[2] = c; to[3] = d; to[4] = e; to[5] = f; to[6] = g; to[7] = h;
}
// The same with no pressure at all.
long total(const long *p, const long *end) {
    long sum = 0, bits = 0;
    for (; p != end; p += 2) { sum += p[0]; bits ^= p[1] & p[0]; }
    return sum - bits;
}
