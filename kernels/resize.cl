// Zooms an image about its top-left corner with bilinear interpolation, keeping the canvas size.
__kernel void resize_bilinear(__global const float *src, __global float *dst, const float zoom,
                              const int width, const int height)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= width || y >= height) return;
    float u = fmax((x + 0.5f) / zoom - 0.5f, 0.0f);
    float v = fmax((y + 0.5f) / zoom - 0.5f, 0.0f);
    int x0 = min((int)u, width - 1), x1 = min(x0 + 1, width - 1);
    int y0 = min((int)v, height - 1), y1 = min(y0 + 1, height - 1);
    float fx = u - floor(u);
    float top = mix(src[y0 * width + x0], src[y0 * width + x1], fx);
    float bottom = mix(src[y1 * width + x0], src[y1 * width + x1], fx);
    dst[y * width + x] = mix(top, bottom, v - floor(v));
}
