#define PAIRS 32
#define THETA 10000.0f

// Rotary position embedding: turns each pair of query and key channels by its token's angle.
__kernel void rotary_embedding(__global float2 *queries, __global float2 *keys,
                               __global const int *positions, const int width, const int num_tokens)
{
    int pair = get_global_id(0);
    int token = get_global_id(1);
    if (pair >= width || token >= num_tokens) return;
    float frequency = pow(THETA, -(float)(pair % PAIRS) / PAIRS);
    float c;
    float s = sincos(positions[token] * frequency, &c);
    int at = token * width + pair;
    float2 q = queries[at];
    float2 k = keys[at];
    queries[at] = (float2)(q.x * c - q.y * s, q.x * s + q.y * c);
    keys[at] = (float2)(k.x * c - k.y * s, k.x * s + k.y * c);
}

// llmperf: test-only
