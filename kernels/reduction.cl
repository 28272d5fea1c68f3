// Sums each work-group's slice of the input with a tree in local memory.
__kernel void reduce_sum(__global const float *input, __global float *partial,
                         __local float *scratch, const uint n)
{
    uint gid = get_global_id(0);
    uint lid = get_local_id(0);
    scratch[lid] = gid < n ? input[gid] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint s = get_local_size(0) / 2; s > 0; s >>= 1) {
        if (lid < s)
            scratch[lid] += scratch[lid + s];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (lid == 0)
        partial[get_group_id(0)] = scratch[0];
}

// Partial dot product of two float4 arrays; the first work-item adds up its group's terms.
__kernel void dot_product(__global const float4 *a, __global const float4 *b,
                          __global float *partial, __local float *terms, const uint n)
{
    uint gid = get_global_id(0);
    uint lid = get_local_id(0);
    terms[lid] = gid < n ? dot(a[gid], b[gid]) : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lid == 0) {
        float total = 0.0f;
        for (uint j = 0; j < get_local_size(0); j++)
            total += terms[j];
        partial[get_group_id(0)] = total;
    }
}
