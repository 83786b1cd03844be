// 264 live floats a thread on gfx90a: a few more than the 256 vector registers, while the accumulators are idle.
//
typedef float f8 __attribute__((ext_vector_type(8)));
__kernel __attribute__((reqd_work_group_size(64, 1, 1))) void decay(__global f8 *cells, __global const float *rates, int steps) {
    __global f8 *mine = cells + 33 * __builtin_amdgcn_workitem_id_x();
    f8 s[33];
#pragma unroll
    for (int i = 0; i < 33; i++) s[i] = mine[i];
#pragma nounroll
    for (int t = 0; t < steps; t++) {
        float r = rates[t];
#pragma unroll
        for (int i = 0; i < 33; i++) s[i] = s[i] * r + r;
    }
#pragma unroll
    for (int i = 0; i < 33; i++) mine[i] = s[i];
}
