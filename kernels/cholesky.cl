// llmperf: tune TILE=4,8,16
#ifndef TILE
#define TILE 16
#endif
#define ORDER 8
#define PANEL 32

// Factors a batch of small symmetric matrices, whose diagonals are loaded to keep them definite.
__kernel void cholesky_batched(__global const float *matrices, __global float *factors,
                               const int batch)
{
    int b = get_global_id(0);
    if (b >= batch) return;
    float lower[ORDER][ORDER];
    for (int i = 0; i < ORDER; i++) {
        for (int j = 0; j <= i; j++) {
            float sum = matrices[(b * ORDER + i) * ORDER + j];
            for (int k = 0; k < j; k++)
                sum -= lower[i][k] * lower[j][k];
            lower[i][j] = i == j ? sqrt(sum + 2.0f * ORDER) : sum / lower[j][j];
        }
    }
    for (int i = 0; i < ORDER; i++)
        for (int j = 0; j < ORDER; j++)
            factors[(b * ORDER + i) * ORDER + j] = j <= i ? lower[i][j] : 0.0f;
}

// Blocked factorisation: takes a panel times its transpose from the trailing lower triangle.
__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void cholesky_update(__global const float *panel, __global float *trailing, const int n)
{
    __local float left[TILE][PANEL];
    __local float right[PANEL][TILE];
    int col = get_global_id(0), row = get_global_id(1);
    int lx = get_local_id(0), ly = get_local_id(1);
    for (int k = lx; k < PANEL; k += TILE)
        left[ly][k] = row < n ? panel[row * PANEL + k] : 0.0f;
    for (int k = ly; k < PANEL; k += TILE)
        right[k][lx] = col < n ? panel[col * PANEL + k] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (row >= n || col >= n || col > row) return;
    float sum = 0.0f;
    for (int k = 0; k < PANEL; k++)
        sum += left[ly][k] * right[k][lx];
    trailing[row * n + col] -= sum;
}
