// Product of two complex numbers.
float2 complex_mul(float2 a, float2 b)
{
    return (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// One radix-2 Stockham FFT pass, merging transforms of length span (a power of two).
__kernel void fft_radix2_pass(__global const float2 *in, __global float2 *out, const int span,
                              const int butterflies)
{
    int i = get_global_id(0);
    if (i >= butterflies) return;
    int k = i % span;
    float angle = -M_PI_F * k / span;
    float2 even = in[i];
    float2 odd = complex_mul(in[i + butterflies], (float2)(cos(angle), sin(angle)));
    out[2 * i - k] = even + odd;
    out[2 * i - k + span] = even - odd;
}

// Direct Fourier transform of a short real signal, zero-padded to the number of bins.
__kernel void dft(__global const float *signal, __global float2 *spectrum, const int bins,
                  const int samples)
{
    int k = get_global_id(0);
    if (k >= bins) return;
    float omega = -2.0f * M_PI_F * k / bins;
    float2 sum = (float2)(0.0f);
    for (int t = 0; t < samples; t++)
        sum += signal[t] * (float2)(cos(omega * t), sin(omega * t));
    spectrum[k] = sum;
}
