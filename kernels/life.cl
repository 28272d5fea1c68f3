// One generation of Conway's Game of Life on a torus; a cell's lowest bit says it is alive.
__kernel void life_step(__global const uchar *board, __global uchar *next, const int width,
                        const int height)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= width || y >= height) return;
    int alive = board[y * width + x] & 1;
    int around = -alive;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            around += board[(y + dy + height) % height * width + (x + dx + width) % width] & 1;
    next[y * width + x] = around == 3 || (alive && around == 2);
}
