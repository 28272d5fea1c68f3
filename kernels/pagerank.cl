// llmperf: tune UNROLL=1,2,4
#ifndef UNROLL
#define UNROLL 1
#endif
#define DAMPING 0.85f

// One pull iteration of PageRank, with each work-group's largest change for the stopping test.
__kernel void pagerank_pull(__global const int *edge_offsets, __global const int *sources,
                            __global const int *out_degree, __global const float *rank,
                            __global float *next_rank, __global float *group_change,
                            __local float *change, const int num_vertices)
{
    int v = get_global_id(0);
    int lid = get_local_id(0);
    change[lid] = 0.0f;
    if (v < num_vertices) {
        float incoming = 0.0f;
#pragma unroll UNROLL
        for (int e = edge_offsets[v]; e < edge_offsets[v + 1]; e++) {
            int u = sources[e];
            incoming += rank[u] / max(out_degree[u], 1);
        }
        float updated = (1.0f - DAMPING) / num_vertices + DAMPING * incoming;
        next_rank[v] = updated;
        change[lid] = fabs(updated - rank[v]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lid == 0) {
        float largest = 0.0f;
        for (int j = 0; j < get_local_size(0); j++)
            largest = fmax(largest, change[j]);
        group_change[get_group_id(0)] = largest;
    }
}

// llmperf: test-only
