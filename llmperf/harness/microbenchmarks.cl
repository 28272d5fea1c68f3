// Each kernel does one kind of work n times for each work-item, or once where it has no loop.
#define KERNEL(name) kernel void name(global const float *in, global float *out, int n)
#define ID get_global_id(0)
#define FOUR(step) step step step step

KERNEL(nothing) {}

KERNEL(copy) { out[ID] = in[ID]; }

// Reads of a large buffer that no cache or prefetcher foresees.
KERNEL(scattered) { out[ID] = in[((uint)ID * 2654435761u >> 8) * (ulong)n >> 24]; }

// With no loop, a CPU's compiler can put neighbouring work-items into one vector.
KERNEL(straight) {
    float a = in[ID], b = a + 1.0f, c = a + 2.0f, d = a + 3.0f;
    FOUR(FOUR(a = a * 0.5f + 1.0f; b = b * 0.5f + 2.0f; c = c * 0.5f + 3.0f; d = d * 0.5f + 4.0f;))
    out[ID] = a * b + c * d;
}

// Eight chains that do not wait for each other.
#define CHAINS(name, real)                                                               \
    KERNEL(name) {                                                                       \
        real s = in[ID] * 0.5f, a = s, b = s + 1, c = s + 2, d = s + 3;                  \
        real e = s + 4, f = s + 5, g = s + 6, h = s + 7;                                 \
        for (int k = 0; k < n; k++) {                                                    \
            a = a * s + s, b = b * s + s, c = c * s + s, d = d * s + s;                  \
            e = e * s + s, f = f * s + s, g = g * s + s, h = h * s + s;                  \
        }                                                                                \
        out[ID] = (((a * b + c) * d + e) * f + g) * h;                                   \
    }
CHAINS(fp32, float)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
CHAINS(fp64, double)
#endif

KERNEL(chain) {
    float s = in[ID] * 0.5f, x = s;
    for (int k = 0; k < n; k++) { FOUR(x = x * s + s;) }
    out[ID] = x;
}

#define FUNCTION(name, of_x)                                                             \
    KERNEL(name##_calls) {                                                               \
        float x = in[ID], sum = 0.0f;                                                    \
        for (int k = 0; k < n; k++, x += 1e-6f) sum += of_x;                             \
        out[ID] = sum;                                                                   \
    }
FUNCTION(div, 3.0f / x)
FUNCTION(sqrt, sqrt(x))
FUNCTION(exp, exp(x))
FUNCTION(log, log(x))
FUNCTION(pow, pow(x, x))
FUNCTION(trig, sin(x))
FUNCTION(function, atan(x))

KERNEL(barriers) {
    local float ring[64];
    int own = get_local_id(0);
    float x = in[ID];
    for (int k = 0; k < n; k++) {
        ring[own] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x = ring[own ^ 1];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[ID] = x;
}

KERNEL(global_atomics) {
    for (int k = 0; k < n; k++) atomic_inc((global int *)out + ((ID * 37 + k * 101) & 255));
}

KERNEL(local_atomics) {
    local int bins[64];
    int own = get_local_id(0);
    bins[own] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < n; k++) atomic_inc(bins + ((own * 37 + k) & 63));
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = bins[own];
}
