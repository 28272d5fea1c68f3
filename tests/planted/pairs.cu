// As pairs.cl, in CUDA.

struct Body {
    float x, y, z, mass, vx, vy, vz, charge;
};

__global__ void layout_slow(Body *bodies, float step) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    bodies[i].x += step * bodies[i].vx; // layout
}

__global__ void layout_mended(float *x, const float *vx, float step) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] += step * vx[i];
}

__global__ void root_slow(float *x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0.0f;
    for (int k = 1; k <= 32; k++)
        sum += sqrt(i + k); // root
    x[i] = sum;
}

__global__ void root_mended(float *x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0.0f;
    for (int k = 1; k <= 32; k++)
        sum += sqrtf(i + k);
    x[i] = sum;
}

__global__ void columns_slow(const float *in, float *out, int steps) {
    __shared__ float own[256 * 16];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k < 16; k++) own[k * 256 + threadIdx.x] = in[i] + k;
    __syncthreads();
    float sum = 0.0f;
    for (int s = 0; s < steps; s++)
        sum += own[threadIdx.x * 16 + (s & 15)]; // columns
    out[i] = sum;
}

__global__ void columns_mended(const float *in, float *out, int steps) {
    __shared__ float own[256 * 16];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k < 16; k++) own[k * 256 + threadIdx.x] = in[i] + k;
    __syncthreads();
    float sum = 0.0f;
    for (int s = 0; s < steps; s++)
        sum += own[(s & 15) * 256 + threadIdx.x];
    out[i] = sum;
}
