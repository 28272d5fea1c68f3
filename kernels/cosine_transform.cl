// llmperf: tune TILE=8,16
// llmperf: tune USE_TABLE=0,1
#ifndef TILE
#define TILE 8
#endif
#ifndef USE_TABLE
#define USE_TABLE 1
#endif

// Value at sample i of the k-th basis function of the 8-point discrete cosine transform.
float dct_basis(int k, int i)
{
    return (k == 0 ? 0.35355339f : 0.5f) * cospi((2 * i + 1) * k / 16.0f);
}

#if USE_TABLE
#define BASIS(k, i) basis[k][i]
#else
#define BASIS(k, i) dct_basis(k, i)
#endif

// JPEG-style transform of each 8 x 8 block: along the rows, then the columns, then quantised.
__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void dct_8x8(__global const uchar *image, __constant float *quantiser, __global short *coeffs,
             const int width, const int height)
{
    __local float pixels[TILE][TILE];
    __local float rows[TILE][TILE];
    int x = get_global_id(0), y = get_global_id(1);
    int lx = get_local_id(0), ly = get_local_id(1);
    int u = lx % 8, v = ly % 8;
#if USE_TABLE
    __local float basis[8][8];
    if (lx < 8 && ly < 8)
        basis[ly][lx] = dct_basis(ly, lx);
#endif
    pixels[ly][lx] = x < width && y < height ? image[y * width + x] - 128.0f : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0.0f;
    for (int i = 0; i < 8; i++)
        sum += BASIS(u, i) * pixels[ly][lx - u + i];
    rows[ly][lx] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = 0.0f;
    for (int j = 0; j < 8; j++)
        sum += BASIS(v, j) * rows[ly - v + j][lx];
    if (x < width && y < height)
        coeffs[y * width + x] = convert_short_sat_rte(sum / quantiser[v * 8 + u]);
}

// llmperf: test-only
