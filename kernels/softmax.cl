// Numerically stable softmax of each row.
__kernel void softmax(__global const float *logits, __global float *probs, const int rows,
                      const int cols)
{
    int row = get_global_id(0);
    if (row >= rows) return;
    int base = row * cols;
    float peak = -INFINITY;
    for (int c = 0; c < cols; c++)
        peak = fmax(peak, logits[base + c]);
    float total = 0.0f;
    for (int c = 0; c < cols; c++) {
        float e = exp(logits[base + c] - peak);
        probs[base + c] = e;
        total += e;
    }
    for (int c = 0; c < cols; c++)
        probs[base + c] /= total;
}
