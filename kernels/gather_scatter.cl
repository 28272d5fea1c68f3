// Reads a source array through an index list.
__kernel void gather(__global const float *source, __global const uint *indices,
                     __global float *result, const uint count)
{
    uint i = get_global_id(0);
    if (i >= count) return;
    result[i] = source[indices[i]];
}

// Adds each value to the slot that its index names; indices may repeat.
__kernel void scatter_add(__global const int *values, __global const uint *indices,
                          __global int *result, const uint count)
{
    uint i = get_global_id(0);
    if (i >= count) return;
    atomic_add(result + indices[i], values[i]);
}

// Looks up one row of an embedding table per token.
__kernel void embedding(__global const float *table, __global const int *token_ids,
                        __global float *out, const int tokens, const int dim)
{
    int t = get_global_id(0);
    if (t >= tokens) return;
    int row = token_ids[t];
    for (int d = 0; d < dim; d++)
        out[t * dim + d] = table[row * dim + d];
}

// llmperf: test-only
