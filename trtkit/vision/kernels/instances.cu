// Instance masks at the image's own size, after select_boxes. NumPy reference: trtkit/vision/detect/instances.py.

#include "head.cuh"

struct Prototypes {
    const Output* data;  // (batch, count, height, width)
    int count, width, height;
    float scale_x, scale_y;  // prototype pixels for each input pixel
};

// Where the bits go. It is in device memory, so that it can grow under a captured graph.
struct MaskWords {
    unsigned* words;
    long long capacity;  // for each image; what does not fit is left out
};

// The two prototype pixels on either side of an image pixel's centre, and the weight of the second.
struct Between {
    int first, second;
    float weight;

    __device__ Between(int pixel, float gain, float offset, float scale, int extent) {
        const float position = fminf(fmaxf(((pixel + 0.5f) * gain + offset) * scale - 0.5f, 0.0f), extent - 1.0f);
        first = static_cast<int>(position);
        second = min(first + 1, extent - 1);
        weight = position - first;
    }
};

// A detection's logit in one column of the prototypes, between two rows.
__device__ float logit_at(const Head& head, const Prototypes& prototypes, int image, int row, Between down, int column) {
    const long long plane = static_cast<long long>(prototypes.width) * prototypes.height;
    const Output* pixels = prototypes.data + image * prototypes.count * plane + column;
    float upper = 0, lower = 0;
#pragma unroll 8
    for (int index = 0; index < prototypes.count; ++index, pixels += plane) {
        const float coefficient = head.extras.at(image, row, index);
        upper += coefficient * to_float(pixels[down.first * prototypes.width]);
        lower += coefficient * to_float(pixels[down.second * prototypes.width]);
    }
    return upper + (lower - upper) * down.weight;
}

// Each mask is stored only inside its box, a row at a time in whole words, lowest bit first; the next follows at once.
// A thread makes a word at a time. Any number of blocks will do; blockIdx.y is the slot in the batch.
extern "C" __global__ void instance_masks(Head head, Prototypes prototypes, const Request* requests, const Kept* kept,
                                          const int* kept_counts, const MaskWords* target) {
    const int image = blockIdx.y, count = kept_counts[image];
    const Request request = requests[image];
    const long long capacity = target->capacity, step = static_cast<long long>(gridDim.x) * blockDim.x;
    unsigned* words = target->words + image * capacity;
    kept += image * head.max_detections;

    long long start = 0, word = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
    for (int detection = 0; detection < count; ++detection) {
        const Kept found = kept[detection];
        const int left = ceilf(request.image_x(found.box.x)), top = ceilf(request.image_y(found.box.y));
        const int right = max(static_cast<int>(ceilf(request.image_x(found.box.z))), left);
        const int bottom = max(static_cast<int>(ceilf(request.image_y(found.box.w))), top);
        const int row_words = (right - left + 31) / 32;
        const long long end = start + static_cast<long long>(row_words) * (bottom - top);
        for (; word < end && word < capacity; word += step) {
            const int x = left + static_cast<int>((word - start) % row_words) * 32;
            const int y = top + static_cast<int>((word - start) / row_words);
            const Between down(y, request.gain_y, request.top, prototypes.scale_y, prototypes.height);
            unsigned bits = 0;
            int first = -1, second = -1;
            float before = 0, after = 0;
            for (int bit = 0; bit < min(32, right - x); ++bit) {
                const Between across(x + bit, request.gain_x, request.left, prototypes.scale_x, prototypes.width);
                if (across.first != first) {
                    before = across.first == second ? after : logit_at(head, prototypes, image, found.row, down, across.first);
                    after = logit_at(head, prototypes, image, found.row, down, across.second);
                    first = across.first, second = across.second;
                }
                bits |= static_cast<unsigned>(before + (after - before) * across.weight > 0) << bit;
            }
            words[word] = bits;
        }
        start = end;
    }
}
