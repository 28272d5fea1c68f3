// llmperf: tune UNROLL=1,2,5,10
#ifndef UNROLL
#define UNROLL 1
#endif
#define QUARTER_ROUND(a, b, c, d)       \
    a += b; d = rotate(d ^ a, 16u);     \
    c += d; b = rotate(b ^ c, 12u);     \
    a += b; d = rotate(d ^ a, 8u);      \
    c += d; b = rotate(b ^ c, 7u)

// ChaCha20 stream cipher, one 64-byte block per work-item; the key ends with the nonce.
__kernel void chacha20(__global const uint *plain, __constant uint *key, __global uint *cipher,
                       const int num_blocks)
{
    int block = get_global_id(0);
    if (block >= num_blocks) return;
    uint initial[16] = {0x61707865u, 0x3320646eu, 0x79622d32u, 0x6b206574u};
    for (int i = 0; i < 8; i++)
        initial[4 + i] = key[i];
    initial[12] = block;
    for (int i = 0; i < 3; i++)
        initial[13 + i] = key[8 + i];
    uint x[16];
    for (int i = 0; i < 16; i++)
        x[i] = initial[i];
#pragma unroll UNROLL
    for (int pass = 0; pass < 10; pass++) {
        QUARTER_ROUND(x[0], x[4], x[8], x[12]);
        QUARTER_ROUND(x[1], x[5], x[9], x[13]);
        QUARTER_ROUND(x[2], x[6], x[10], x[14]);
        QUARTER_ROUND(x[3], x[7], x[11], x[15]);
        QUARTER_ROUND(x[0], x[5], x[10], x[15]);
        QUARTER_ROUND(x[1], x[6], x[11], x[12]);
        QUARTER_ROUND(x[2], x[7], x[8], x[13]);
        QUARTER_ROUND(x[3], x[4], x[9], x[14]);
    }
    for (int i = 0; i < 16; i++)
        cipher[block * 16 + i] = plain[block * 16 + i] ^ (x[i] + initial[i]);
}
