// llmperf: tune UNROLL=1,2,4,8
#ifndef UNROLL
#define UNROLL 1
#endif
#define PATTERN 24

// Dynamic time warping distance from each series to one pattern, keeping a row of the table.
__kernel void warp_distance(__global const float *series, __constant float *pattern,
                            __global float *distances, const int num_series, const int samples)
{
    int s = get_global_id(0);
    if (s >= num_series) return;
    float row[PATTERN];
    for (int j = 0; j < PATTERN; j++)
        row[j] = FLT_MAX;
    for (int t = 0; t < samples; t++) {
        float value = series[t * num_series + s];
        float diagonal = t == 0 ? 0.0f : FLT_MAX;
        float left = FLT_MAX;
#pragma unroll UNROLL
        for (int j = 0; j < PATTERN; j++) {
            float gap = value - pattern[j];
            left = gap * gap + fmin(diagonal, fmin(left, row[j]));
            diagonal = row[j];
            row[j] = left;
        }
    }
    distances[s] = sqrt(row[PATTERN - 1]);
}

// llmperf: test-only
