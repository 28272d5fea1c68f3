// One explicit step of the 1-D heat equation with insulated ends.
__kernel void heat_1d(__global const float *u, __global float *next, const float alpha, const int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    float left = u[max(i - 1, 0)];
    float right = u[min(i + 1, n - 1)];
    next[i] = u[i] + alpha * (left - 2.0f * u[i] + right);
}

// One Jacobi sweep for the 2-D Poisson equation, interior points only.
__kernel void jacobi_2d(__global const float *u, __global const float *rhs, __global float *next,
                        const float h2, const int width, const int height)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
    int c = y * width + x;
    next[c] = 0.25f * (u[c - 1] + u[c + 1] + u[c - width] + u[c + width] - h2 * rhs[c]);
}

// Seven-point Laplacian on a 3-D grid with clamped borders.
__kernel void laplacian_3d(__global const float *u, __global float *out, const int nx, const int ny,
                           const int nz)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    int z = get_global_id(2);
    if (x >= nx || y >= ny || z >= nz) return;
    int plane = nx * ny;
    int c = z * plane + y * nx + x;
    float sum = u[x > 0 ? c - 1 : c] + u[x < nx - 1 ? c + 1 : c];
    sum += u[y > 0 ? c - nx : c] + u[y < ny - 1 ? c + nx : c];
    sum += u[z > 0 ? c - plane : c] + u[z < nz - 1 ? c + plane : c];
    out[c] = sum - 6.0f * u[c];
}
