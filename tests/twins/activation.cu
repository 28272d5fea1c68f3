extern "C" __global__ void gelu(const float *input, float *output, const int size)
{
    const int idx = blockIdx.x * blockDim.x + threadIdx.x;
    if (idx >= size) return;
    const float v = input[idx];
    const float inner = 0.7978846f * (v + 0.044715f * v * v * v);
    output[idx] = 0.5f * v * (1.0f + tanhf(inner));
}
