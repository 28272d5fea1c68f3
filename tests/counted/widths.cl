// Accesses of many types.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef struct { float x, y; int tag; } Point;

kernel void sixteen_wide(global const float16 *a, global float16 *b) {
    b[get_global_id(0)] = a[get_global_id(0)] * 2.0f;
}
kernel void small_to_large(global const uchar2 *a, global double2 *b) {
    b[get_global_id(0)] = convert_double2(a[get_global_id(0)]);
}
kernel void loose_vectors(global const float *a, global float *b) {
    size_t i = get_global_id(0);
    vstore3(vload3(i, a) + vload8(i, a).s012, i, b);
}
kernel void halves(global const half *a, global half *b) {
    size_t i = get_global_id(0);
    vstore_half(dot(vload_half4(i, a), (float4)(0.25f)), i, b);
}
kernel void members(global const Point *a, global float *b) {
    size_t i = get_global_id(0);
    b[i] = a[i].x * a[i].y;
}
kernel void recast(global const uint *a, global uchar *b) {
    size_t i = get_global_id(0);
    ((global ulong *)b)[i] = ((global const ushort *)a)[i];
}
float mean_of(global const float *row, int count) {
    float sum = 0.0f;
    for (int k = 0; k < count; k++) sum += row[k];
    return sum / count;
}
kernel void with_helper(global const float *a, global float *b, int count) {
    size_t i = get_global_id(0);
    b[i] = mean_of(a + i, count) - mean_of(a + i + count, 3);
}
kernel void either_buffer(global const float *a, global const float *b, global float *c) {
    size_t i = get_global_id(0);
    c[i] = (i & 2 ? a : b)[i];
}
kernel void not_global(constant float *a, global float *b, local float *c) {
    float own[8];
    size_t i = get_global_id(0), l = get_local_id(0);
    for (int k = 0; k < 8; k++) own[k] = a[k];
    c[l] = own[i & 7];
    barrier(CLK_LOCAL_MEM_FENCE);
    b[i] = c[l / 2];
}
kernel void in_place_twice(global float *a, global const float *b, int count) {
    size_t i = get_global_id(0);
    for (int k = 0; k < count; k++) a[i] += b[k];
}
