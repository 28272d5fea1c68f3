// One compare-exchange pass of a bitonic sort; run_length and stride are powers of two.
__kernel void bitonic_step(__global float *keys, const uint run_length, const uint stride,
                           const uint n)
{
    uint i = get_global_id(0);
    if (i >= n) return;
    uint partner = i ^ stride;
    if (partner <= i || partner >= n) return;
    float a = keys[i];
    float b = keys[partner];
    bool ascending = (i & run_length) == 0;
    keys[i] = ascending ? fmin(a, b) : fmax(a, b);
    keys[partner] = ascending ? fmax(a, b) : fmin(a, b);
}

// Sorts each work-group's slice of the keys in local memory.
__kernel void bitonic_sort_local(__global const float *keys, __global float *sorted,
                                 __local float *slice, const uint n)
{
    uint i = get_global_id(0);
    uint lid = get_local_id(0);
    slice[lid] = i < n ? keys[i] : INFINITY;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint run = 2; run <= get_local_size(0); run <<= 1) {
        for (uint stride = run >> 1; stride > 0; stride >>= 1) {
            float mine = slice[lid];
            float other = slice[lid ^ stride];
            bool take_low = ((lid & run) == 0) == ((lid & stride) == 0);
            barrier(CLK_LOCAL_MEM_FENCE);
            slice[lid] = take_low ? fmin(mine, other) : fmax(mine, other);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    if (i < n)
        sorted[i] = slice[lid];
}
