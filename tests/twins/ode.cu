__device__ double2 operator+(double2 a, double2 b)
{
    return make_double2(a.x + b.x, a.y + b.y);
}

__device__ double2 operator*(double scale, double2 a)
{
    return make_double2(scale * a.x, scale * a.y);
}

__device__ double2 van_der_pol(double2 s, double mu)
{
    return make_double2(s.y, mu * (1.0 - s.x * s.x) * s.y - s.x);
}

__global__ void runge_kutta(const double2 *start, double2 *end, const double mu, const int n,
                            const int steps)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const double h = 0.01;
    double2 s = start[i];
    for (int t = 0; t < steps; t++) {
        double2 k1 = van_der_pol(s, mu);
        double2 k2 = van_der_pol(s + 0.5 * h * k1, mu);
        double2 k3 = van_der_pol(s + 0.5 * h * k2, mu);
        double2 k4 = van_der_pol(s + h * k3, mu);
        s = s + h / 6.0 * (k1 + 2.0 * (k2 + k3) + k4);
    }
    end[i] = s;
}
