// Converts RGBA pixels to 8-bit luma in fixed point.
__kernel void rgba_to_grey(__global const uchar4 *pixels, __global uchar *grey,
                           const int num_pixels)
{
    int i = get_global_id(0);
    if (i >= num_pixels) return;
    uint4 p = convert_uint4(pixels[i]);
    grey[i] = (uchar)((77 * p.x + 150 * p.y + 29 * p.z + 128) >> 8);
}

// Applies a per-channel gain and a gamma curve to an RGBA image.
__kernel void colour_correct(__global const uchar4 *src, __global uchar4 *dst, const float4 gain,
                             const float gamma, const int width, const int height)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= width || y >= height) return;
    float4 colour = gain * convert_float4(src[y * width + x]) / 255.0f;
    colour.xyz = pow(colour.xyz, (float3)(gamma));
    dst[y * width + x] = convert_uchar4_sat_rte(255.0f * colour);
}
