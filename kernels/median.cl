// 3 x 3 median filter: sorts the window until its five smallest values are in place.
__kernel void median_3x3(__global const float *src, __global float *dst, const int cols,
                         const int rows)
{
    int col = get_global_id(0);
    int row = get_global_id(1);
    if (col >= cols || row >= rows) return;
    float window[9];
    for (int k = 0; k < 9; k++) {
        int r = clamp(row + k / 3 - 1, 0, rows - 1);
        int c = clamp(col + k % 3 - 1, 0, cols - 1);
        window[k] = src[r * cols + c];
    }
    for (int a = 0; a < 5; a++) {
        for (int b = a + 1; b < 9; b++) {
            float low = fmin(window[a], window[b]);
            window[b] = fmax(window[a], window[b]);
            window[a] = low;
        }
    }
    dst[row * cols + col] = window[4];
}
