__global__ void softmax(const float *logits, float *probs, const int rows, const int cols)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    int base = row * cols;
    float peak = -INFINITY;
    for (int c = 0; c < cols; c++)
        peak = fmaxf(peak, logits[base + c]);
    float total = 0.0f;
    for (int c = 0; c < cols; c++) {
        float e = expf(logits[base + c] - peak);
        probs[base + c] = e;
        total += e;
    }
    for (int c = 0; c < cols; c++)
        probs[base + c] /= total;
}
