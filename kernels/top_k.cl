// llmperf: tune UNROLL=1,2,4
#ifndef UNROLL
#define UNROLL 1
#endif
#define KEPT 4

// Mixture-of-experts routing: each token's best experts, by insertion, and their gate weights.
__kernel void route_top_k(__global const float *scores, __global int *experts,
                          __global float *gates, const int num_tokens, const int num_experts)
{
    int token = get_global_id(0);
    if (token >= num_tokens) return;
    float best[KEPT];
    int which[KEPT];
    for (int k = 0; k < KEPT; k++) {
        best[k] = -FLT_MAX;
        which[k] = -1;
    }
#pragma unroll UNROLL
    for (int e = 0; e < num_experts; e++) {
        float score = scores[token * num_experts + e];
        if (score <= best[KEPT - 1]) continue;
        int k = KEPT - 1;
        for (; k > 0 && best[k - 1] < score; k--) {
            best[k] = best[k - 1];
            which[k] = which[k - 1];
        }
        best[k] = score;
        which[k] = e;
    }
    float total = 0.0f;
    for (int k = 0; k < KEPT; k++)
        total += exp(best[k] - best[0]);
    for (int k = 0; k < KEPT; k++) {
        experts[token * KEPT + k] = which[k];
        gates[token * KEPT + k] = exp(best[k] - best[0]) / total;
    }
}

// llmperf: test-only
