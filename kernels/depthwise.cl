// llmperf: tune UNROLL=1,3
#ifndef UNROLL
#define UNROLL 1
#endif

// 3 x 3 depthwise convolution with zero padding, bias and ReLU6, as in MobileNet.
__kernel void depthwise_3x3(__global const float *input, __global const float *filters,
                            __global const float *bias, __global float *output, const int width,
                            const int height, const int channels)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    int c = get_global_id(2);
    if (x >= width || y >= height || c >= channels) return;
    float acc = bias[c];
#pragma unroll UNROLL
    for (int j = 0; j < 3; j++) {
        int sy = y + j - 1;
        for (int i = 0; i < 3; i++) {
            int sx = x + i - 1;
            if (sx >= 0 && sx < width && sy >= 0 && sy < height)
                acc += filters[c * 9 + j * 3 + i] * input[(c * height + sy) * width + sx];
        }
    }
    output[(c * height + y) * width + x] = clamp(acc, 0.0f, 6.0f);
}

// llmperf: test-only
