#ifndef BLOCK
#define BLOCK 128
#endif

// Inclusive prefix sum within each work-group (Hillis-Steele).
__kernel void scan_inclusive(__global const float *in, __global float *out, __local float *temp,
                             const int n)
{
    int gid = get_global_id(0);
    int lid = get_local_id(0);
    int size = get_local_size(0);
    temp[lid] = gid < n ? in[gid] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 1; step < size; step *= 2) {
        float before = lid >= step ? temp[lid - step] : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        temp[lid] += before;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (gid < n)
        out[gid] = temp[lid];
}

// Work-efficient exclusive prefix sum of each block (Blelloch), also storing the block totals.
__kernel __attribute__((reqd_work_group_size(BLOCK, 1, 1)))
void scan_exclusive(__global const uint *in, __global uint *out, __global uint *totals, const int n)
{
    __local uint tree[BLOCK];
    int gid = get_global_id(0);
    int lid = get_local_id(0);
    tree[lid] = gid < n ? in[gid] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 1; step < BLOCK; step *= 2) {
        int right = (lid + 1) * 2 * step - 1;
        if (right < BLOCK)
            tree[right] += tree[right - step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (lid == 0) {
        totals[get_group_id(0)] = tree[BLOCK - 1];
        tree[BLOCK - 1] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        int right = (lid + 1) * 2 * step - 1;
        if (right < BLOCK) {
            uint left = tree[right - step];
            tree[right - step] = tree[right];
            tree[right] += left;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (gid < n)
        out[gid] = tree[lid];
}
