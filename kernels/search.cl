// For each query, the first position in a sorted table whose value is not smaller.
__kernel void binary_search(__global const float *table, __global const float *queries,
                            __global int *positions, const int table_size, const int num_queries)
{
    int q = get_global_id(0);
    if (q >= num_queries) return;
    float key = queries[q];
    int low = 0, high = table_size;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (table[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    positions[q] = low;
}

// llmperf: test-only
