// Bit-by-bit CRC-32 of each fixed-length message.
__kernel void crc32(__global const uchar *messages, __global uint *checksums,
                    const uint num_messages, const uint message_length)
{
    uint id = get_global_id(0);
    if (id >= num_messages) return;
    uint crc = 0xFFFFFFFFu;
    for (uint pos = 0; pos < message_length; pos++) {
        crc ^= messages[id * message_length + pos];
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1u ? 0xEDB88320u : 0u);
    }
    checksums[id] = ~crc;
}

// 64-bit FNV-1a hash of the eight bytes of each key.
__kernel void fnv1a(__global const ulong *keys, __global ulong *hashes, const uint n)
{
    uint id = get_global_id(0);
    if (id >= n) return;
    ulong key = keys[id];
    ulong hash = 0xCBF29CE484222325ul;
    for (int shift = 0; shift < 64; shift += 8)
        hash = (hash ^ ((key >> shift) & 0xFF)) * 0x100000001B3ul;
    hashes[id] = hash;
}
