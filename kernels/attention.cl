// llmperf: tune KEY_TILE=8,16,32
// llmperf: tune QUERY_TILE=32,64,128
#ifndef KEY_TILE
#define KEY_TILE 16
#endif
#ifndef QUERY_TILE
#define QUERY_TILE 64
#endif
#define HEAD_DIM 32

// Scaled dot product of every query with every key of one attention head.
__kernel void attention_scores(__global const float *queries, __global const float *keys,
                               __global float *scores, const float scale, const int num_queries,
                               const int num_keys)
{
    int k = get_global_id(0);
    int q = get_global_id(1);
    if (k >= num_keys || q >= num_queries) return;
    float acc = 0.0f;
    for (int d = 0; d < HEAD_DIM; d++)
        acc += queries[q * HEAD_DIM + d] * keys[k * HEAD_DIM + d];
    scores[q * num_keys + k] = acc * scale;
}

// Fused attention: keys and values pass through local tiles, and the softmax is kept up online.
__kernel __attribute__((reqd_work_group_size(QUERY_TILE, 1, 1)))
void attention_online(__global const float *queries, __global const float *keys,
                      __global const float *values, __global float *out, const float scale,
                      const int num_queries, const int num_keys)
{
    __local float key_tile[KEY_TILE * HEAD_DIM];
    __local float value_tile[KEY_TILE * HEAD_DIM];
    int q = get_global_id(0);
    float query[HEAD_DIM], acc[HEAD_DIM];
    for (int d = 0; d < HEAD_DIM; d++) {
        query[d] = q < num_queries ? queries[q * HEAD_DIM + d] * scale : 0.0f;
        acc[d] = 0.0f;
    }
    float peak = -FLT_MAX, total = 0.0f;
    for (int first = 0; first < num_keys; first += KEY_TILE) {
        int held = min(KEY_TILE, num_keys - first);
        for (int p = get_local_id(0); p < held * HEAD_DIM; p += QUERY_TILE) {
            key_tile[p] = keys[first * HEAD_DIM + p];
            value_tile[p] = values[first * HEAD_DIM + p];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < held; j++) {
            float score = 0.0f;
            for (int d = 0; d < HEAD_DIM; d++)
                score += query[d] * key_tile[j * HEAD_DIM + d];
            float new_peak = fmax(peak, score);
            float shrink = exp(peak - new_peak);
            float weight = exp(score - new_peak);
            total = total * shrink + weight;
            for (int d = 0; d < HEAD_DIM; d++)
                acc[d] = acc[d] * shrink + weight * value_tile[j * HEAD_DIM + d];
            peak = new_peak;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (q < num_queries)
        for (int d = 0; d < HEAD_DIM; d++)
            out[q * HEAD_DIM + d] = acc[d] / total;
}
