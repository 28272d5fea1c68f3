// Leaky rectified linear unit.
__kernel void leaky_relu(__global const float *input, __global float *output, const float slope,
                         const int size)
{
    const int idx = get_global_id(0);
    if (idx >= size) return;
    const float v = input[idx];
    output[idx] = v > 0.0f ? v : slope * v;
}

// Gaussian error linear unit, tanh approximation.
__kernel void gelu(__global const float *input, __global float *output, const int size)
{
    const int idx = get_global_id(0);
    if (idx >= size) return;
    const float v = input[idx];
    const float inner = 0.7978846f * (v + 0.044715f * v * v * v);
    output[idx] = 0.5f * v * (1.0f + tanh(inner));
}
