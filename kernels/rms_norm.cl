// llmperf: tune BLOCK=32,64,128,256
#ifndef BLOCK
#define BLOCK 64
#endif
#define HIDDEN 1024

// Adds the residual, then scales each token by its root mean square; one work-group per token.
__kernel __attribute__((reqd_work_group_size(BLOCK, 1, 1)))
void add_rms_norm(__global const float *input, __global const float *residual,
                  __global const float *gain, __global float *out, const float epsilon,
                  const int num_tokens)
{
    __local float squares[BLOCK];
    int token = get_group_id(0);
    int lid = get_local_id(0);
    if (token >= num_tokens) return;
    float sum = 0.0f;
    for (int c = lid; c < HIDDEN; c += BLOCK) {
        float v = input[token * HIDDEN + c] + residual[token * HIDDEN + c];
        sum += v * v;
    }
    squares[lid] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int reach = BLOCK / 2; reach > 0; reach /= 2) {
        if (lid < reach)
            squares[lid] += squares[lid + reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    float inverse = rsqrt(squares[0] / HIDDEN + epsilon);
    for (int c = lid; c < HIDDEN; c += BLOCK) {
        int at = token * HIDDEN + c;
        out[at] = (input[at] + residual[at]) * inverse * gain[c];
    }
}

// llmperf: test-only
