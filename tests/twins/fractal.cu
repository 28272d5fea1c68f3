__global__ void mandelbrot(int *escape, const int width, const int height, const int max_iterations)
{
    int px = blockIdx.x * blockDim.x + threadIdx.x;
    int py = blockIdx.y * blockDim.y + threadIdx.y;
    if (px >= width || py >= height) return;
    float cr = 3.0f * px / width - 2.0f;
    float ci = 2.4f * py / height - 1.2f;
    float zr = 0.0f, zi = 0.0f;
    int count = 0;
    while (count < max_iterations && zr * zr + zi * zi <= 4.0f) {
        float next = zr * zr - zi * zi + cr;
        zi = 2.0f * zr * zi + ci;
        zr = next;
        count++;
    }
    escape[py * width + px] = count;
}
