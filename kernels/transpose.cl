#ifndef TILE
#define TILE 16
#endif

// Transposes a row-major matrix, one element per work-item.
__kernel void transpose_naive(__global const float *src, __global float *dst, const int width,
                              const int height)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x < width && y < height)
        dst[x * height + y] = src[y * width + x];
}

// Transposes through a padded local tile, so that reads and writes are both contiguous.
__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void transpose_tiled(__global const float *src, __global float *dst, const int width,
                     const int height)
{
    __local float tile[TILE][TILE + 1];
    int x = get_global_id(0);
    int y = get_global_id(1);
    int lx = get_local_id(0);
    int ly = get_local_id(1);
    if (x < width && y < height)
        tile[ly][lx] = src[y * width + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    int out_x = get_group_id(1) * TILE + lx;
    int out_y = get_group_id(0) * TILE + ly;
    if (out_x < height && out_y < width)
        dst[out_y * height + out_x] = tile[lx][ly];
}

// llmperf: tune TILE=4,8,16,32
