// Quantises floats to signed bytes, eight per work-item.
__kernel void quantise_int8(__global const float *values, __global char *codes, const float scale,
                            const int blocks)
{
    int block = get_global_id(0);
    if (block >= blocks) return;
    float8 scaled = vload8(block, values) * (127.0f / scale);
    vstore8(convert_char8_sat_rte(scaled), block, codes);
}

// llmperf: test-only
