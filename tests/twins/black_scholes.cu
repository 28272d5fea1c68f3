__device__ float normal_cdf(float x)
{
    return 0.5f * erfcf(-x * 0.70710678f);
}

__global__ void black_scholes(const float *spot, const float *strike, const float *years,
                              float *call, float *put, const float rate, const float volatility,
                              const int num_options)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= num_options) return;
    float s = spot[i], k = strike[i], t = years[i];
    float spread = volatility * sqrtf(t);
    float d1 = (logf(s / k) + rate * t) / spread + 0.5f * spread;
    float discounted = k * expf(-rate * t);
    float price = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call[i] = price;
    put[i] = price - s + discounted;
}
