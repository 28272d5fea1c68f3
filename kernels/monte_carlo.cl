#include "random.h"

// Counts the random points of the unit square that fall inside the unit circle.
__kernel void estimate_pi(__global uint *hits, const uint seed, const int n, const int samples)
{
    int i = get_global_id(0);
    if (i >= n) return;
    uint state = hash_uint(seed ^ hash_uint(i));
    uint inside = 0;
    for (int s = 0; s < samples; s++) {
        float x = random_uniform(&state);
        float y = random_uniform(&state);
        inside += x * x + y * y <= 1.0f;
    }
    hits[i] = inside;
}

// Payoff of an Asian call along one simulated one-year price path.
__kernel void asian_option(__global float *payoff, const float spot, const float strike,
                           const float rate, const float sigma, const uint seed, const int paths,
                           const int steps)
{
    int path = get_global_id(0);
    if (path >= paths) return;
    uint state = hash_uint(seed ^ hash_uint(path));
    float dt = 1.0f / steps;
    float drift = (rate - 0.5f * sigma * sigma) * dt;
    float price = spot, total = 0.0f;
    for (int s = 0; s < steps; s++) {
        price *= exp(drift + sigma * sqrt(dt) * random_normal(&state));
        total += price;
    }
    payoff[path] = fmax(total * dt - strike, 0.0f);
}
