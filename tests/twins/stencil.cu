__global__ void jacobi_2d(const float *u, const float *rhs, float *next, const float h2,
                          const int width, const int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
    int c = y * width + x;
    next[c] = 0.25f * (u[c - 1] + u[c + 1] + u[c - width] + u[c + width] - h2 * rhs[c]);
}

__global__ void laplacian_3d(const float *u, float *out, const int nx, const int ny, const int nz)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x >= nx || y >= ny || z >= nz) return;
    int plane = nx * ny;
    int c = z * plane + y * nx + x;
    float sum = u[x > 0 ? c - 1 : c] + u[x < nx - 1 ? c + 1 : c];
    sum += u[y > 0 ? c - nx : c] + u[y < ny - 1 ? c + nx : c];
    sum += u[z > 0 ? c - plane : c] + u[z < nz - 1 ? c + plane : c];
    out[c] = sum - 6.0f * u[c];
}

__global__ void heat_1d(const float *u, float *next, const float alpha, const int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float left = u[max(i - 1, 0)];
    float right = u[min(i + 1, n - 1)];
    next[i] = u[i] + alpha * (left - 2.0f * u[i] + right);
}
