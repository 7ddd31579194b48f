// Resizes, pads, reorders and scales an image into a network's input in one pass.
// NumPy reference: trtkit/vision/preprocess.py. Define HALF_INPUT for an engine whose input is FP16.
// Define PILLOW_BILINEAR or PILLOW_BICUBIC to resize as Pillow does, with antialiasing, and not as OpenCV does.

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

#if defined(PILLOW_BILINEAR) || defined(PILLOW_BICUBIC)

#ifdef PILLOW_BICUBIC
constexpr double FILTER_RADIUS = 2;
__device__ double filter(double x) {
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}
#else
constexpr double FILTER_RADIUS = 1;
__device__ double filter(double x) { return x < 1 ? 1 - x : 0; }
#endif

constexpr int WEIGHT_BITS = 22, HALF_STEP = 1 << (WEIGHT_BITS - 1), KEPT_WEIGHTS = 64;

// The samples along one axis that make up one resized sample. The filter widens as the image shrinks.
struct Span {
    int first, count;
    double centre, narrowing, total;

    __device__ Span(int index, double step, int extent) {
        const double widening = step < 1 ? 1 : step, radius = FILTER_RADIUS * widening;
        centre = (index + 0.5) * step;
        narrowing = 1 / widening;
        first = max(static_cast<int>(centre - radius + 0.5), 0);
        count = min(static_cast<int>(centre + radius + 0.5), extent) - first;
        total = 0;
#pragma unroll 1
        for (int tap = 0; tap < count; ++tap) total += share(tap);
    }
    __device__ double share(int tap) const { return filter(fabs((first + tap - centre + 0.5) * narrowing)); }
    __device__ int weight(int tap) const {
        const double exact = share(tap) / total * (1 << WEIGHT_BITS);
        return static_cast<int>(exact < 0 ? exact - 0.5 : exact + 0.5);
    }
};

__device__ int to_byte(int sum) { return min(max(sum >> WEIGHT_BITS, 0), 255); }

// The pixel at `column` and `row` of the resized image. Each row is rounded to bytes before the rows are blended.
__device__ void sample(const Picture& picture, int column, int row, int* bgr) {
    const Span across(column, picture.step_x, picture.width), down(row, picture.step_y, picture.height);
    int kept[KEPT_WEIGHTS];  // every row needs them, and double precision is slow on most GPUs
#pragma unroll 1
    for (int x = 0; x < min(across.count, KEPT_WEIGHTS); ++x) kept[x] = across.weight(x);

    int sums[3] = {HALF_STEP, HALF_STEP, HALF_STEP};
#pragma unroll 1
    for (int y = 0; y < down.count; ++y) {
        const unsigned char* line = picture.blue + (down.first + y) * picture.row_stride;
        int parts[3] = {HALF_STEP, HALF_STEP, HALF_STEP};
#pragma unroll 1
        for (int x = 0; x < across.count; ++x) {
            const unsigned char* pixel = line + (across.first + x) * picture.pixel_stride;
            const int weight = x < KEPT_WEIGHTS ? kept[x] : across.weight(x);
            for (int channel = 0; channel < 3; ++channel) parts[channel] += pixel[channel * picture.channel_stride] * weight;
        }
        const int weight = down.weight(y);
        for (int channel = 0; channel < 3; ++channel) sums[channel] += to_byte(parts[channel]) * weight;
    }
    for (int channel = 0; channel < 3; ++channel) bgr[channel] = to_byte(sums[channel]);
}

#else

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

#endif

struct Scaling {
    float mean[3], deviation[3];  // of red, green and blue, or of grey
    float divisor;                // a value is (pixel / divisor - mean) / deviation
    int channels;                 // 1 for grey, or 3
    int blue_first;               // the order of the input's three planes
    int padding;                  // the pixel value around the image; below 0, its edge is repeated
};

// Writes the input pixel at `x` and `y`. The image may start outside the input.
__device__ void fill(Input* input, const Picture& picture, int x, int y, int width, int height, const Scaling& scaling) {
    const int column = min(max(x - picture.left, 0), picture.new_width - 1);
    const int row = min(max(y - picture.top, 0), picture.new_height - 1);
    const bool inside = column == x - picture.left && row == y - picture.top;
    int bgr[3] = {scaling.padding, scaling.padding, scaling.padding};
    if (picture.blue && (inside || scaling.padding < 0)) sample(picture, column, row, bgr);
    if (scaling.channels == 1) bgr[2] = (29 * bgr[0] + 150 * bgr[1] + 77 * bgr[2] + 128) >> 8;

    const long long plane = static_cast<long long>(width) * height;
    input += static_cast<long long>(y) * width + x;
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
        if (channel < scaling.channels) {
            input[(scaling.blue_first ? 2 - channel : channel) * plane] =
                to_input((bgr[2 - channel] / scaling.divisor - scaling.mean[channel]) / scaling.deviation[channel]);
        }
    }
}

// For detectors and classifiers. One thread for each input pixel; blockIdx.z is the slot in the batch.
extern "C" __global__ void letterbox(Input* input, const Picture* pictures, int width, int height, Scaling scaling) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const Picture picture = pictures[blockIdx.z];
    input += static_cast<long long>(blockIdx.z) * scaling.channels * width * height;
    fill(input, picture, x, y, width, height, scaling);
}

// The same for one picture, such as a tile.
extern "C" __global__ void window(Input* input, Picture picture, int width, int height, Scaling scaling) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) fill(input, picture, x, y, width, height, scaling);
}
