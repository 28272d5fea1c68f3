// Pairs of kernels: NAME_slow has one fault, on the line marked with NAME, and NAME_mended has none.

kernel void stride_slow(global const float *grid, global float *sums, int rows, int columns) {
    int row = get_global_id(0);
    float sum = 0.0f;
    for (int column = 0; column < columns; column++)
        sum += grid[row * columns + column]; // stride
    sums[row] = sum;
}

kernel void stride_mended(global const float *grid, global float *sums, int rows, int columns) {
    int row = get_global_id(0);
    float sum = 0.0f;
    for (int column = 0; column < columns; column++)
        sum += grid[column * rows + row];
    sums[row] = sum;
}

kernel void banks_slow(global const float *in, global float *out, int n) {
    local float tile[32][32];
    int x = get_local_id(0), y = get_local_id(1);
    int left = get_group_id(0) * 32, top = get_group_id(1) * 32;
    tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + y) * n + top + x] = tile[x][y]; // banks
}

kernel void banks_mended(global const float *in, global float *out, int n) {
    local float tile[32][33];
    int x = get_local_id(0), y = get_local_id(1);
    int left = get_group_id(0) * 32, top = get_group_id(1) * 32;
    tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + y) * n + top + x] = tile[x][y];
}

kernel void branch_slow(global float *x, int steps) {
    int i = get_global_id(0);
    float v = x[i];
    if (i % 2 == 0) { // branch
        for (int s = 0; s < steps; s++) v = v * v * 0.25f + 0.5f;
    } else {
        for (int s = 0; s < steps; s++) v = v * (1.5f - v * v);
    }
    x[i] = v;
}

kernel void branch_mended(global float *x, int steps) {
    int i = get_global_id(0);
    float v = x[i];
    if (i / 32 % 2 == 0) {
        for (int s = 0; s < steps; s++) v = v * v * 0.25f + 0.5f;
    } else {
        for (int s = 0; s < steps; s++) v = v * (1.5f - v * v);
    }
    x[i] = v;
}

kernel void constant_slow(global float *x, int steps) {
    float v = x[get_global_id(0)];
    for (int s = 0; s < steps; s++)
        v = 3.7 * v * (1.0f - v); // constant
    x[get_global_id(0)] = v;
}

kernel void constant_mended(global float *x, int steps) {
    float v = x[get_global_id(0)];
    for (int s = 0; s < steps; s++)
        v = 3.7f * v * (1.0f - v);
    x[get_global_id(0)] = v;
}

kernel void total_slow(global const int *x, global int *total) {
    int value = x[get_global_id(0)];
    atomic_add(total, value * value); // total
}

kernel void total_mended(global const int *x, global int *total) {
    local int parts[256];
    int lane = get_local_id(0), value = x[get_global_id(0)];
    parts[lane] = value * value;
    for (int half_ = 128; half_ > 0; half_ /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < half_) parts[lane] += parts[lane + half_];
    }
    if (lane == 0) atomic_add(total, parts[0]);
}

kernel void scratch_slow(global const float *in, global float *out) {
    local float window[10240]; // scratch
    int lane = get_local_id(0);
    window[lane] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = window[lane] + window[(lane + 1) & 127];
}

kernel void scratch_mended(global const float *in, global float *out) {
    local float window[128];
    int lane = get_local_id(0);
    window[lane] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = window[lane] + window[(lane + 1) & 127];
}

kernel void division_slow(global uint *x, uint modulus) {
    uint v = x[get_global_id(0)];
    for (int s = 0; s < 64; s++)
        v = (v * 48271u + s) % modulus; // division
    x[get_global_id(0)] = v;
}

kernel void division_mended(global uint *x, uint modulus) {
    uint v = x[get_global_id(0)];
    for (int s = 0; s < 64; s++)
        v = (v * 48271u + s) % 65521u;
    x[get_global_id(0)] = v;
}

kernel void waves_slow(global float *x, int steps) {
    float v = x[get_global_id(0)], sum = 0.0f;
    for (int s = 0; s < steps; s++)
        sum += sin(v * s); // waves
    x[get_global_id(0)] = sum;
}

kernel void waves_mended(global float *x, int steps) {
    float v = x[get_global_id(0)], sum = 0.0f;
    for (int s = 0; s < steps; s++)
        sum += native_sin(v * s);
    x[get_global_id(0)] = sum;
}

kernel void accumulate_slow(global const float *weights, global float *out, int steps) {
    int i = get_global_id(0);
    for (int s = 0; s < steps; s++)
        out[i] += weights[s] * i; // accumulate
}

kernel void accumulate_mended(global const float *weights, global float *out, int steps) {
    int i = get_global_id(0);
    float sum = out[i];
    for (int s = 0; s < steps; s++)
        sum += weights[s] * i;
    out[i] = sum;
}

kernel void history_slow(global float *x, int steps) {
    float past[4] = {1.0f, 2.0f, 3.0f, 4.0f}, v = x[get_global_id(0)];
    for (int s = 0; s < steps; s++)
        v = past[s & 3] = v * 0.5f + past[s & 3]; // history
    x[get_global_id(0)] = v;
}

kernel void history_mended(global float *x, int steps) {
    float a = 1.0f, b = 2.0f, c = 3.0f, d = 4.0f, v = x[get_global_id(0)];
    for (int s = 0; s < steps; s += 4) {
        a = v * 0.5f + a;
        b = a * 0.5f + b;
        c = b * 0.5f + c;
        v = d = c * 0.5f + d;
    }
    x[get_global_id(0)] = v;
}

kernel void bytes_slow(global const uchar *in, global uchar *out) {
    out[get_global_id(0)] = ~in[get_global_id(0)]; // bytes
}

kernel void bytes_mended(global const uchar16 *in, global uchar16 *out) {
    out[get_global_id(0)] = ~in[get_global_id(0)];
}
