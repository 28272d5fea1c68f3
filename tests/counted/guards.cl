// Kernels in which only some work-items, or some groups, do the work.
kernel void lower_triangle(global const float *a, global float *b, int n) {
    int col = get_global_id(0), row = get_global_id(1);
    if (col < n && row < n && col <= row) b[row * n + col] = a[col * n + row];
}
kernel void inner_cells(global const float *a, global float *b, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < 3 || y < 3 || x >= width - 3 || y >= height - 3) return;
    b[y * width + x] = a[(y - 3) * width + x] + a[(y + 3) * width + x];
}
kernel void shell_of_box(global float *a, int nx, int ny, int nz) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    if (x >= nx || y >= ny || z >= nz) return;
    if (x == 0 || y == 0 || z == 0 || x == nx - 1 || y == ny - 1 || z == nz - 1)
        a[(z * ny + y) * nx + x] = 0.0f;
}
kernel void first_third(global const int *a, global int *b) {
    size_t i = get_global_id(0);
    if (i < get_global_size(0) / 3) b[i] = a[i] + a[i + 1];
}
kernel void middle_band(global const int *a, global int *b) {
    size_t i = get_global_id(0), n = get_global_size(0);
    if (i > n / 5 && i < n - n / 7) b[i] = a[i];
}
kernel void odd_groups(global const float *a, global float *b) {
    size_t i = get_global_id(0);
    if (get_group_id(0) & 1) b[i] = a[i];
}
kernel void every_seventh(global const double *a, global double *b) {
    int i = get_global_id(0);
    if (i % 7 == 0) b[i / 7] = a[i];
}
kernel void one_worker(global const float *a, global float *sum, int count) {
    if (get_global_id(0) != 0) return;
    float total = 0.0f;
    for (int k = 0; k < count; k++) total += a[k];
    *sum = total;
}
kernel void inside_disc(global const uchar *a, global uchar *b) {
    int x = get_global_id(0), y = get_global_id(1), w = get_global_size(0);
    float dx = x / (float)w - 0.5f, dy = y / (float)get_global_size(1) - 0.5f;
    if (dx * dx + dy * dy < 0.2f) b[y * w + x] = a[y * w + x];
}
kernel void red_cells(global float *u, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1 || (x + y) % 2) return;
    int at = y * width + x;
    u[at] = 0.25f * (u[at - 1] + u[at + 1] + u[at - width] + u[at + width]);
}
kernel void flattened_border(global const float *a, global float *b) {
    int i = get_global_id(0), x = i % 50, y = i / 50;
    b[i] = x > 1 && x < 48 && y > 0 ? a[i - 1] + a[i + 1] + a[i - 50] : 0.0f;
}
kernel void by_case(global const int *a, global int *b) {
    int i = get_global_id(0);
    switch (i % 5) {
    case 0: b[i] = a[i]; break;
    case 1: b[i] = a[i] * a[i + 2];
    case 3: b[i + 1] = 7; break;
    default: break;
    }
}
kernel void sparse_bits(global const short *a, global short *b) {
    uint i = get_global_id(0);
    if (popcount(i & 0xFF) > 4) b[i] = a[i];
}
constant int reach[4] = {0, 3, 1, 6};
kernel void from_table(global const float *a, global float *b) {
    int i = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < reach[i & 3]; k++) sum += a[i + k];
    b[i] = sum;
}
kernel void through_local(global const float *a, global float *b, local int *turn) {
    int i = get_global_id(0), l = get_local_id(0), size = get_local_size(0);
    turn[l] = l;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (turn[size - 1 - l] < size / 4) b[i] = a[i];
}
