#define WORD 16

// One row of the 0/1 knapsack table: the best value at each capacity given one more item.
__kernel void knapsack_row(__global const float *previous, __global float *current,
                           const int item_weight, const float item_value, const int n)
{
    int capacity = get_global_id(0);
    if (capacity >= n) return;
    int remaining = capacity - item_weight;
    float best = previous[capacity];
    if (remaining >= 0)
        best = fmax(best, previous[remaining] + item_value);
    current[capacity] = best;
}

// Levenshtein distance from a query to each 16-letter word, one table row at a time.
__kernel void edit_distance(__global const uchar *words, __constant uchar *query,
                            __global int *distances, const int num_words, const int query_length)
{
    int w = get_global_id(0);
    if (w >= num_words) return;
    int row[WORD + 1];
    for (int j = 0; j <= WORD; j++)
        row[j] = j;
    for (int i = 0; i < query_length; i++) {
        int diagonal = row[0];
        row[0] = i + 1;
        for (int j = 0; j < WORD; j++) {
            int substitute = diagonal + (query[i] != words[w * WORD + j]);
            diagonal = row[j + 1];
            row[j + 1] = min(substitute, min(row[j], diagonal) + 1);
        }
    }
    distances[w] = row[WORD];
}

// llmperf: test-only
