// How a detector's outputs are read, for detect.cu and instances.cu. NumPy reference: trtkit/graph/outputs/boxes.py.
// Define HALF_OUTPUT for an engine whose outputs are FP16.
#pragma once

#ifdef HALF_OUTPUT
typedef unsigned short Output;
__device__ inline float to_float(Output bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#else
typedef float Output;
__device__ inline float to_float(Output value) { return value; }
#endif

struct Table {
    const Output* data;
    long long image_stride, row_stride, column_stride;  // in items; a row is a candidate

    __device__ float at(int image, int row, int column) const {
        return to_float(data[image * image_stride + row * row_stride + column * column_stride]);
    }
};

enum Activation { PLAIN, OBJECTNESS, SIGMOID, SOFTMAX };  // what turns a column into a score
enum Extras { NO_EXTRAS, MASKS, KEYPOINTS, ANGLE };

struct Head {
    Table boxes;                   // four box numbers; then objectness, where the layout has it
    Table scores;                  // starts at the first class
    Table labels;                  // each row's class number, where rows have one
    Table extras;                  // mask coefficients, keypoints or an angle
    const int* whole_labels;       // in place of `labels`, from an NMS plugin
    const int* rows_in_use;        // for each image, from an NMS plugin
    const unsigned char* wanted;   // a flag for each class below wanted_size; null keeps every class
    long long capacity;            // keys for each image
    int wanted_size, candidates, classes;
    int activation, corners, nms_free;
    int extras_kind, points, point_values;
    int multi_label, agnostic, max_detections, max_candidates;
    float scale_x, scale_y;
};

// One image's thresholds, and where it lies in the input.
struct Request {
    float confidence, iou;
    float left, top, gain_x, gain_y, width, height;

    __device__ float image_x(float x) const { return fminf(fmaxf((x - left) / gain_x, 0.0f), width); }
    __device__ float image_y(float y) const { return fminf(fmaxf((y - top) / gain_y, 0.0f), height); }
};

// A detection, with its corners in input pixels.
struct Kept {
    float4 box;
    float score;
    int label, row;
};

// The floats in a row of results: corners, score and class; then x, y and score of each keypoint, or an oriented box.
__host__ __device__ inline int row_width(const Head& head) {
    return 6 + (head.extras_kind == ANGLE ? 5 : 3 * head.points);
}
