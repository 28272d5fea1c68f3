// One bottom-up breadth-first step: a vertex is reached once any of its neighbours is.
__kernel void bfs_step(__global const int *edge_offsets, __global const int *neighbours,
                       __global const int *depth, __global int *next_depth, const int level,
                       const int num_vertices)
{
    int v = get_global_id(0);
    if (v >= num_vertices) return;
    int d = depth[v];
    if (d > level) {
        for (int e = edge_offsets[v]; e < edge_offsets[v + 1]; e++) {
            if (depth[neighbours[e]] <= level) {
                d = level + 1;
                break;
            }
        }
    }
    next_depth[v] = d;
}

// One Bellman-Ford round: relaxes every edge that enters a vertex.
__kernel void relax_edges(__global const int *edge_offsets, __global const int *sources,
                          __global const float *weights, __global const float *cost,
                          __global float *next_cost, __global int *changed, const int num_vertices)
{
    int v = get_global_id(0);
    if (v >= num_vertices) return;
    float best = cost[v];
    int end = edge_offsets[v + 1];
    for (int e = edge_offsets[v]; e < end; e++)
        best = fmin(best, cost[sources[e]] + weights[e]);
    next_cost[v] = best;
    if (best < cost[v])
        atomic_or(changed, 1);
}
