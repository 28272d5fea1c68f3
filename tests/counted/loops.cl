// Loops of many shapes, none of which ends on loaded data.
kernel void up_to_own_id(global const float *a, global float *b) {
    int i = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < i / 64; k++) sum += a[k];
    b[i] = sum;
}
kernel void downwards(global const float *a, global float *b, int count) {
    float sum = 0.0f;
    for (int k = count - 1; k >= 0; k -= 3) sum += a[k];
    b[get_global_id(0)] = sum;
}
kernel void until_zero(global const int *a, global int *b, uint count) {
    int sum = 0;
    while (count--) sum ^= a[count];
    b[get_global_id(0)] = sum;
}
kernel void by_pointer(global const float *a, global float *b, int count) {
    size_t i = get_global_id(0);
    float sum = 0.0f;
    for (global const float *p = a + i, *end = p + count; p != end; p++) sum += *p;
    b[i] = sum;
}
kernel void over_the_grid(global const float *a, global float *b, int n) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) b[i] = 2.0f * a[i];
}
kernel void in_chunks(global const float *a, global float *b) {
    int n = get_global_size(0) * 5 + 17, chunk = n / get_global_size(0) + 1;
    int first = get_global_id(0) * chunk;
    for (int i = first; i < min(first + chunk, n); i++) b[i] = a[i];
}
kernel void doubling(global const float *a, global float *b) {
    int i = get_global_id(0);
    float sum = 0.0f;
    for (int step = 1; step <= i; step *= 2) sum += a[i - step];
    b[i] = sum;
}
kernel void pairs(global const float *a, global float *b, int count) {
    float sum = 0.0f;
    for (int j = 0; j < count / 4; j++)
        for (int k = 0; k < j; k++) sum = sum * 0.5f + a[j + k];
    b[get_global_id(0)] = sum;
}
kernel void every_fourth_trip(global const float *a, global float *b, int count) {
    float sum = 0.0f;
    for (int k = 0; k < 2 * count; k++) {
        sum += 1.0f;
        if (k % 4 == 1) sum *= a[k];
    }
    b[get_global_id(0)] = sum;
}
kernel void skipping(global const float *a, global float *b, int count) {
    int i = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < count; k++) {
        if (k == (i & 15) || k > 40) continue;
        sum += a[k];
    }
    b[i] = sum;
}
kernel void two_exits(global const float *a, global float *b, int count) {
    int i = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < count; k++) {
        sum += a[k];
        if (k > i % 37) break;
        sum *= a[k + 100];
    }
    b[i] = sum;
}
kernel void to_the_root(global const int *a, global int *b) {
    int i = get_global_id(0), sum = 0;
    for (int d = 2; d * d <= i; d++) sum += a[d];
    b[i] = sum;
}
kernel void float_counter(global const float *a, global float *b, float limit) {
    float sum = 0.0f;
    int k = 0;
    for (float t = 0.0f; t < 10.0f * limit; t += 0.25f) sum += t * a[k++ & 63];
    b[get_global_id(0)] = sum;
}
kernel void at_least_once(global const float *a, global float *b) {
    int i = get_global_id(0), k = 0;
    float sum = 0.0f;
    do sum += a[k];
    while (++k < i % 9);
    b[i] = sum;
}
kernel void by_digits(global const int *a, global int *b) {
    int sum = 0;
    for (uint rest = get_global_id(0); rest; rest /= 10) sum += a[rest % 10];
    b[get_global_id(0)] = sum;
}
kernel void clipped_window(global const float *a, global float *b, int width, int height, int radius) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    float sum = 0.0f;
    for (int v = y - radius; v <= y + radius; v++)
        for (int u = x - radius; u <= x + radius; u++)
            if (u >= 0 && v >= 0 && u < width && v < height) sum += a[v * width + u];
    b[y * width + x] = sum;
}
kernel void leaving_both(global const float *a, global float *b, int count) {
    int i = get_global_id(0);
    b[i] = 0.0f;
    for (int j = 0; j < count; j++)
        for (int k = 0; k < count; k++) {
            if (j * count + k > i % 50) return;
            b[i + j + k] = a[k];
        }
}
kernel void running_offset(global const float *a, global float *b, int count) {
    float sum = 0.0f;
    int at = 0;
    for (int j = 0; j < count / 8; j++) {
        for (int k = 0; k < count / 8; k++) sum += a[at++];
        at += 3;
    }
    b[get_global_id(0)] = sum;
}
kernel void after_the_loop(global const float *a, global float *b) {
    int i = get_global_id(0), k = 0;
    float sum = 0.0f;
    for (; k + 4 <= i % 23; k += 4) sum += a[k] * a[k + 3];
    for (; k < i % 23; k++) sum += a[k];
    b[i] = sum;
}
kernel void hailstones(global const int *a, global int *b) {
    int sum = 0;
    for (uint x = get_global_id(0) % 26 + 1; x != 1; x = x & 1 ? 3 * x + 1 : x / 2) sum += a[x & 7];
    b[get_global_id(0)] = sum;
}
kernel void by_chance(global const float *a, global float *b, int count) {
    uint state = get_global_id(0) * 747796405u + 1;
    float sum = 0.0f;
    for (int k = 0; k < count; k++) {
        state = state * 1664525u + 1013904223u;
        if (state >> 30) sum += a[k];
    }
    b[get_global_id(0)] = sum;
}
kernel void staged_by_group(global const float *a, global float *b, int count) {
    local float tile[300];
    for (int k = get_local_id(0); k < 300; k += get_local_size(0)) tile[k] = a[k + count];
    barrier(CLK_LOCAL_MEM_FENCE);
    b[get_global_id(0)] = tile[get_global_id(0) % 300];
}
