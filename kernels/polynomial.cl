// Evaluates a polynomial by Horner's rule, highest coefficient first.
__kernel void horner(__global const float *x, __constant float *coefficients, __global float *y,
                     const int n, const int degree)
{
    int i = get_global_id(0);
    if (i >= n) return;
    float point = x[i];
    float value = coefficients[0];
    for (int d = 1; d <= degree; d++)
        value = mad(value, point, coefficients[d]);
    y[i] = value;
}
