// A decoded video frame to BGR bytes. Its chroma has half the width and half the height, with U and V side by side.

struct Colours {
    float black, luma_gain;                  // of Y, counted in 8 bits
    float red_v, green_u, green_v, blue_u;  // the factors of U and V about their middle
};

// Samples of `sample_bytes` are read by their high byte. One thread for each pixel.
extern "C" __global__ void nv12_to_bgr(unsigned char* bgr, const unsigned char* luma, const unsigned char* chroma,
                                       long long luma_stride, long long chroma_stride, int sample_bytes, int width,
                                       int height, Colours colours) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const int high = sample_bytes - 1;
    const unsigned char* pair = chroma + y / 2 * chroma_stride + (x & ~1) * sample_bytes + high;
    const float grey = (luma[y * luma_stride + x * sample_bytes + high] - colours.black) * colours.luma_gain;
    const float u = pair[0] - 128.0f, v = pair[sample_bytes] - 128.0f;
    const float values[3] = {grey + colours.blue_u * u, grey + colours.green_u * u + colours.green_v * v,
                             grey + colours.red_v * v};
    bgr += (static_cast<long long>(y) * width + x) * 3;
    for (int channel = 0; channel < 3; ++channel) bgr[channel] = min(max(__float2int_rn(values[channel]), 0), 255);
}
