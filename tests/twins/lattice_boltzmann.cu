__constant__ int CX[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
__constant__ int CY[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant__ float WEIGHT[9] = {4.0f / 9,  1.0f / 9,  1.0f / 9,  1.0f / 9, 1.0f / 9,
                                1.0f / 36, 1.0f / 36, 1.0f / 36, 1.0f / 36};

__global__ void lbm_d2q9(const float *f_in, float *f_out, const float omega, const int nx,
                         const int ny)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= nx || y >= ny) return;
    float f[9];
    float density = 0.0f;
    float2 u = make_float2(0.0f, 0.0f);
    for (int q = 0; q < 9; q++) {
        int from_x = (x + nx - CX[q]) % nx;
        int from_y = (y + ny - CY[q]) % ny;
        f[q] = f_in[(q * ny + from_y) * nx + from_x];
        density += f[q];
        u.x += f[q] * CX[q];
        u.y += f[q] * CY[q];
    }
    u.x /= density;
    u.y /= density;
    for (int q = 0; q < 9; q++) {
        float cu = 3.0f * (CX[q] * u.x + CY[q] * u.y);
        float equilibrium = WEIGHT[q] * density
                            * (1.0f + cu + 0.5f * cu * cu - 1.5f * (u.x * u.x + u.y * u.y));
        f_out[(q * ny + y) * nx + x] = f[q] + omega * (equilibrium - f[q]);
    }
}
