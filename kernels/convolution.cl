#ifndef TILE
#define TILE 16
#endif
#define HALO 2
#define SPAN (TILE + 2 * HALO)

// Causal FIR filter: convolves a signal with a list of coefficients.
__kernel void convolve_1d(__global const float *signal, __constant float *coeffs,
                          __global float *filtered, const int length, const int taps)
{
    int t = get_global_id(0);
    if (t >= length) return;
    float acc = 0.0f;
    for (int k = 0; k < taps; k++)
        if (t >= k)
            acc += coeffs[k] * signal[t - k];
    filtered[t] = acc;
}

// Applies a square mask of side 2 * radius + 1 to an image with clamped borders.
__kernel void convolve_2d(__global const float *image, __global const float *mask,
                          __global float *out, const int width, const int height, const int radius)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= width || y >= height) return;
    int side = 2 * radius + 1;
    float acc = 0.0f;
    for (int j = 0; j < side; j++) {
        int sy = clamp(y + j - radius, 0, height - 1);
        for (int i = 0; i < side; i++) {
            int sx = clamp(x + i - radius, 0, width - 1);
            acc += mask[j * side + i] * image[sy * width + sx];
        }
    }
    out[y * width + x] = acc;
}

// Applies a 5 x 5 mask to a local copy of the work-group's tile and its halo.
__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void convolve_5x5_tiled(__global const float *image, __constant float *mask, __global float *out,
                        const int width, const int height)
{
    __local float patch[SPAN][SPAN];
    int x = get_global_id(0);
    int y = get_global_id(1);
    int lx = get_local_id(0);
    int ly = get_local_id(1);
    for (int p = ly * TILE + lx; p < SPAN * SPAN; p += TILE * TILE) {
        int sx = clamp(x - lx - HALO + p % SPAN, 0, width - 1);
        int sy = clamp(y - ly - HALO + p / SPAN, 0, height - 1);
        patch[p / SPAN][p % SPAN] = image[sy * width + sx];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (x >= width || y >= height) return;
    float acc = 0.0f;
    for (int j = 0; j < 5; j++)
        for (int i = 0; i < 5; i++)
            acc += mask[j * 5 + i] * patch[ly + j][lx + i];
    out[y * width + x] = acc;
}

// llmperf: tune TILE=4,8,16,32
