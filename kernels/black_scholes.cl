// Cumulative distribution function of the standard normal.
float normal_cdf(float x)
{
    return 0.5f * erfc(-x * M_SQRT1_2_F);
}

// Closed-form prices of European call and put options.
__kernel void black_scholes(__global const float *spot, __global const float *strike,
                            __global const float *years, __global float *call, __global float *put,
                            const float rate, const float volatility, const int num_options)
{
    int i = get_global_id(0);
    if (i >= num_options) return;
    float s = spot[i], k = strike[i], t = years[i];
    float spread = volatility * sqrt(t);
    float d1 = (log(s / k) + rate * t) / spread + 0.5f * spread;
    float discounted = k * exp(-rate * t);
    float price = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call[i] = price;
    put[i] = price - s + discounted;
}
