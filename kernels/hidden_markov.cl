// llmperf: tune UNROLL=1,2,4,8
#ifndef UNROLL
#define UNROLL 1
#endif
#define STATES 8
#define SYMBOLS 16

// Viterbi recursion over each sequence: the cheapest path's cost, and pointers to trace it back.
__kernel void viterbi(__global const uchar *observations, __constant float *transition_cost,
                      __constant float *emission_cost, __global uchar *came_from,
                      __global float *path_cost, const int num_sequences, const int steps)
{
    int seq = get_global_id(0);
    if (seq >= num_sequences) return;
    float cost[STATES], next[STATES];
    for (int s = 0; s < STATES; s++)
        cost[s] = 0.0f;
    for (int t = 0; t < steps; t++) {
        int symbol = observations[seq * steps + t] % SYMBOLS;
        for (int s = 0; s < STATES; s++) {
            float best = FLT_MAX;
            int origin = 0;
#pragma unroll UNROLL
            for (int p = 0; p < STATES; p++) {
                float through = cost[p] + transition_cost[p * STATES + s];
                if (through < best) {
                    best = through;
                    origin = p;
                }
            }
            next[s] = best + emission_cost[s * SYMBOLS + symbol];
            came_from[(seq * steps + t) * STATES + s] = origin;
        }
        for (int s = 0; s < STATES; s++)
            cost[s] = next[s];
    }
    float least = cost[0];
    for (int s = 1; s < STATES; s++)
        least = fmin(least, cost[s]);
    path_cost[seq] = least;
}

// llmperf: test-only
