__global__ void rgba_to_grey(const uchar4 *pixels, unsigned char *grey, const int num_pixels)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= num_pixels) return;
    uchar4 p = pixels[i];
    grey[i] = static_cast<unsigned char>((77u * p.x + 150u * p.y + 29u * p.z + 128) >> 8);
}
