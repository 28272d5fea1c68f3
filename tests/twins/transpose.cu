#ifndef TILE
#define TILE 16
#endif

__global__ void transpose_naive(const float *src, float *dst, const int width, const int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        dst[x * height + y] = src[y * width + x];
}

// Launch with TILE x TILE threads a block.
__global__ void transpose_tiled(const float *src, float *dst, const int width, const int height)
{
    __shared__ float tile[TILE][TILE + 1];
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        tile[threadIdx.y][threadIdx.x] = src[y * width + x];
    __syncthreads();
    int out_x = blockIdx.y * TILE + threadIdx.x;
    int out_y = blockIdx.x * TILE + threadIdx.y;
    if (out_x < height && out_y < width)
        dst[out_y * height + out_x] = tile[threadIdx.x][threadIdx.y];
}
