// Gradient magnitude of an 8-bit grey image; border pixels become zero.
__kernel void sobel(__global const uchar *grey, __global uchar *edges, const int width,
                    const int height)
{
    const int x = get_global_id(0);
    const int y = get_global_id(1);
    if (x >= width || y >= height) return;
    const int p = y * width + x;
    if (x == 0 || y == 0 || x == width - 1 || y == height - 1) {
        edges[p] = 0;
        return;
    }
    const int nw = grey[p - width - 1], north = grey[p - width], ne = grey[p - width + 1];
    const int sw = grey[p + width - 1], south = grey[p + width], se = grey[p + width + 1];
    const int gx = ne + 2 * grey[p + 1] + se - nw - 2 * grey[p - 1] - sw;
    const int gy = sw + 2 * south + se - nw - 2 * north - ne;
    edges[p] = convert_uchar_sat(sqrt((float)(gx * gx + gy * gy)));
}

// llmperf: test-only
