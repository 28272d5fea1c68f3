#ifndef DIMS
#define DIMS 8
#endif

// Labels each point with its nearest centroid.
__kernel void kmeans_assign(__global const float *points, __constant float *centroids,
                            __global int *labels, const int num_points, const int num_clusters)
{
    int p = get_global_id(0);
    if (p >= num_points) return;
    int best = 0;
    float best_distance = FLT_MAX;
    for (int c = 0; c < num_clusters; c++) {
        float squared = 0.0f;
        for (int d = 0; d < DIMS; d++) {
            float delta = points[p * DIMS + d] - centroids[c * DIMS + d];
            squared += delta * delta;
        }
        if (squared < best_distance) {
            best_distance = squared;
            best = c;
        }
    }
    labels[p] = best;
}
