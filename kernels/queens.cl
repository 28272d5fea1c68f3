#define BOARD 8
#define FULL ((1u << BOARD) - 1u)

// Counts the ways to finish an N-queens board by backtracking; a task fixes the first two rows.
__kernel void count_queens(__global uint *solutions, const int num_tasks)
{
    int task = get_global_id(0);
    if (task >= num_tasks) return;
    uint files[BOARD], rising[BOARD], falling[BOARD], untried[BOARD];
    uint first = 1u << (task % BOARD);
    files[1] = first;
    rising[1] = first << 1;
    falling[1] = first >> 1;
    untried[1] = (1u << (task / BOARD % BOARD)) & ~(files[1] | rising[1] | falling[1]);
    uint found = 0;
    int row = 1;
    while (row > 0) {
        uint options = untried[row];
        if (options == 0) {
            row--;
            continue;
        }
        uint queen = options & -options;
        untried[row] = options ^ queen;
        if (row == BOARD - 1) {
            found++;
            continue;
        }
        files[row + 1] = files[row] | queen;
        rising[row + 1] = (rising[row] | queen) << 1;
        falling[row + 1] = (falling[row] | queen) >> 1;
        row++;
        untried[row] = FULL & ~(files[row] | rising[row] | falling[row]);
    }
    solutions[task] = found;
}

// llmperf: test-only
