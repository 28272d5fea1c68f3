// Finite-difference time-domain method on a 2-D Yee grid: advances the magnetic field.
__kernel void fdtd_magnetic(__global const float *ez, __global float *hx, __global float *hy,
                            const float courant, const int nx, const int ny)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= nx || y >= ny) return;
    int at = y * nx + x;
    if (y < ny - 1)
        hx[at] -= courant * (ez[at + nx] - ez[at]);
    if (x < nx - 1)
        hy[at] += courant * (ez[at + 1] - ez[at]);
}

// Advances the electric field in a lossy medium between conducting walls.
__kernel void fdtd_electric(__global float *ez, __global const float *hx, __global const float *hy,
                            __global const float *permittivity, __global const float *conductivity,
                            const float dt, const int nx, const int ny)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= nx || y >= ny) return;
    int at = y * nx + x;
    if (x == 0 || y == 0) {
        ez[at] = 0.0f;
        return;
    }
    float step = dt / permittivity[at];
    float loss = 0.5f * step * conductivity[at];
    float curl = hy[at] - hy[at - 1] - hx[at] + hx[at - nx];
    ez[at] = ((1.0f - loss) * ez[at] + step * curl) / (1.0f + loss);
}

// llmperf: test-only
