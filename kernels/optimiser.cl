#define BETA1 0.9f
#define BETA2 0.999f
#define EPSILON 1e-8f

// One Adam update with bias correction; step counts from one.
__kernel void adam(__global float *weights, __global const float *grads, __global float *m,
                   __global float *v, const float learning_rate, const int step, const int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    float g = grads[i];
    float first = BETA1 * m[i] + (1.0f - BETA1) * g;
    float second = BETA2 * v[i] + (1.0f - BETA2) * g * g;
    m[i] = first;
    v[i] = second;
    first /= 1.0f - pown(BETA1, step);
    second /= 1.0f - pown(BETA2, step);
    weights[i] -= learning_rate * first / (sqrt(second) + EPSILON);
}
