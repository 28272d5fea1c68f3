#define CITIES 7

// Shortest tour of each small travelling-salesman instance, dropping paths that cannot win.
__kernel void shortest_tour(__global const float2 *cities, __global float *tour_lengths,
                            const int num_instances)
{
    int instance = get_global_id(0);
    if (instance >= num_instances) return;
    float2 place[CITIES];
    for (int c = 0; c < CITIES; c++)
        place[c] = cities[instance * CITIES + c];
    int path[CITIES] = {0};
    float travelled[CITIES] = {0.0f};
    float best = FLT_MAX;
    uint visited = 1;
    int level = 1;
    while (level > 0) {
        int city = ++path[level];
        if (city == CITIES) {
            level--;
            visited &= ~(1u << path[level]);
            continue;
        }
        if (visited & (1u << city)) continue;
        float so_far = travelled[level - 1] + distance(place[path[level - 1]], place[city]);
        float bound = so_far + distance(place[city], place[0]);
        if (bound >= best) continue;
        if (level == CITIES - 1) {
            best = bound;
            continue;
        }
        travelled[level] = so_far;
        visited |= 1u << city;
        path[++level] = 0;
    }
    tour_lengths[instance] = best;
}
