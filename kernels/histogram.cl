#define BINS 256

// Counts byte values with atomics on global memory.
__kernel void histogram_global(__global const uchar *data, __global uint *counts, const uint n)
{
    uint i = get_global_id(0);
    if (i >= n) return;
    atomic_inc(&counts[data[i]]);
}

// Counts byte values per work-group in local memory, then merges the counts.
__kernel void histogram_local(__global const uchar *data, __global uint *counts, const uint n)
{
    __local uint bins[BINS];
    uint i = get_global_id(0);
    for (uint b = get_local_id(0); b < BINS; b += get_local_size(0))
        bins[b] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < n)
        atomic_inc(&bins[data[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint b = get_local_id(0); b < BINS; b += get_local_size(0))
        if (bins[b] != 0)
            atomic_add(&counts[b], bins[b]);
}
