__constant int CX[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
__constant int CY[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant float WEIGHT[9] = {4.0f / 9,  1.0f / 9,  1.0f / 9,  1.0f / 9, 1.0f / 9,
                              1.0f / 36, 1.0f / 36, 1.0f / 36, 1.0f / 36};

// Streaming and BGK collision on a periodic D2Q9 lattice.
__kernel void lbm_d2q9(__global const float *f_in, __global float *f_out, const float omega,
                       const int nx, const int ny)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= nx || y >= ny) return;
    float f[9];
    float density = 0.0f;
    float2 u = (float2)(0.0f);
    for (int q = 0; q < 9; q++) {
        int from_x = (x + nx - CX[q]) % nx;
        int from_y = (y + ny - CY[q]) % ny;
        f[q] = f_in[(q * ny + from_y) * nx + from_x];
        density += f[q];
        u += f[q] * (float2)(CX[q], CY[q]);
    }
    u /= density;
    for (int q = 0; q < 9; q++) {
        float cu = 3.0f * (CX[q] * u.x + CY[q] * u.y);
        float equilibrium = WEIGHT[q] * density * (1.0f + cu + 0.5f * cu * cu - 1.5f * dot(u, u));
        f_out[(q * ny + y) * nx + x] = f[q] + omega * (equilibrium - f[q]);
    }
}
