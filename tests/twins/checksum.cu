#include <cstdint>

__global__ void crc32(const uint8_t *messages, uint32_t *checksums, const uint32_t num_messages,
                      const uint32_t message_length)
{
    uint32_t id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= num_messages) return;
    uint32_t crc = 0xFFFFFFFFu;
    for (uint32_t pos = 0; pos < message_length; pos++) {
        crc ^= messages[id * message_length + pos];
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1u ? 0xEDB88320u : 0u);
    }
    checksums[id] = ~crc;
}
