kernel void naive(global const float *in, global float *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    out[x * n + y] = in[y * n + x];
}

#ifndef TILE
#define TILE 32
#endif
#ifndef PAD
#define PAD 0
#endif

kernel void tiled(global const float *in, global float *out, int n) {
    local float tile[TILE][TILE + PAD];
    int x = get_local_id(0), left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    for (uint y = get_local_id(1); y < TILE; y += (uint)get_local_size(1))
        tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint y = get_local_id(1); y < TILE; y += (uint)get_local_size(1))
        out[(left + y) * n + top + x] = tile[x][y];
}
