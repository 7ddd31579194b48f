// Resizes, pads, reorders and scales an image into a network's input in one pass.
// NumPy reference: trtkit/vision/preprocess.py. Define HALF_INPUT for an engine whose input is FP16.

struct Picture {
    const unsigned char* blue;  // the first pixel's blue sample; null for an unused slot in the batch
    long long row_stride, pixel_stride, channel_stride;  // in bytes, of either sign
    double step_x, step_y;                               // image pixels for each input pixel
    int width, height, new_width, new_height, left, top;
};

#ifdef HALF_INPUT
typedef unsigned short Input;
__device__ Input to_input(float value) {
    Input bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#else
typedef float Input;
__device__ Input to_input(float value) { return value; }
#endif

struct Taps {
    long long first, second;          // byte offsets of the two samples to blend
    int first_weight, second_weight;  // out of 2048
};

__device__ Taps taps(int index, double step, int extent, long long stride) {
    const float position = static_cast<float>((index + 0.5) * step - 0.5);
    const int below = static_cast<int>(floorf(position));
    const float fraction = position - below;
    return {min(max(below, 0), extent - 1) * stride, min(max(below + 1, 0), extent - 1) * stride,
            __float2int_rn((1.0f - fraction) * 2048.0f), __float2int_rn(fraction * 2048.0f)};
}

__device__ int row_share(const unsigned char* row, Taps across, int weight) {
    const int blend = row[across.first] * across.first_weight + row[across.second] * across.second_weight;
    return ((blend >> 4) * weight) >> 16;
}

// The pixel at `column` and `row` of the resized image.
__device__ void sample(const Picture& picture, int column, int row, int* bgr) {
    const Taps across = taps(column, picture.step_x, picture.width, picture.pixel_stride);
    const Taps down = taps(row, picture.step_y, picture.height, picture.row_stride);
    for (int channel = 0; channel < 3; ++channel) {
        const unsigned char* samples = picture.blue + channel * picture.channel_stride;
        bgr[channel] = (row_share(samples + down.first, across, down.first_weight) +
                        row_share(samples + down.second, across, down.second_weight) + 2) >> 2;
    }
}

// One thread for each input pixel; blockIdx.z is the slot in the batch.
extern "C" __global__ void letterbox(Input* input, const Picture* pictures, int width, int height, int padding) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const Picture picture = pictures[blockIdx.z];
    const int column = x - picture.left, row = y - picture.top;

    int bgr[3] = {padding, padding, padding};
    if (picture.blue && column >= 0 && column < picture.new_width && row >= 0 && row < picture.new_height) {
        sample(picture, column, row, bgr);
    }
    const long long plane = static_cast<long long>(width) * height;
    Input* red = input + blockIdx.z * 3 * plane + static_cast<long long>(y) * width + x;
    for (int channel = 0; channel < 3; ++channel) red[channel * plane] = to_input(bgr[2 - channel] / 255.0f);
}

struct Scaling {
    float mean[3], deviation[3];
    int channels;  // 1 for grey, 3 for red, green and blue
};

// The same for segmenters and classifiers: the image may start outside the input, and its edge pixels are the padding.
extern "C" __global__ void window(Input* input, Picture picture, int width, int height, Scaling scaling) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int bgr[3];
    sample(picture, min(max(x - picture.left, 0), picture.new_width - 1),
           min(max(y - picture.top, 0), picture.new_height - 1), bgr);
    if (scaling.channels == 1) bgr[2] = (29 * bgr[0] + 150 * bgr[1] + 77 * bgr[2] + 128) >> 8;

    const long long plane = static_cast<long long>(width) * height;
    input += static_cast<long long>(y) * width + x;
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
        if (channel < scaling.channels) {
            input[channel * plane] =
                to_input((bgr[2 - channel] / 255.0f - scaling.mean[channel]) / scaling.deviation[channel]);
        }
    }
}
