// Oriented boxes. NumPy reference: trtkit/graph/outputs/oriented.py and trtkit/vision/detect/heads.py.
#pragma once

#include "head.cuh"

// A box as a normal distribution, whose overlaps have a closed form.
struct Gaussian {
    float x, y, xx, yy, xy;
    int label;
};

__device__ inline Gaussian gaussian(float4 box, float angle, int label) {
    const float width = box.z - box.x, height = box.w - box.y, cosine = cosf(angle), sine = sinf(angle);
    const float along = width * width / 12, across = height * height / 12;
    return {(box.x + box.z) * 0.5f, (box.y + box.w) * 0.5f, along * (cosine * cosine) + across * (sine * sine),
            along * (sine * sine) + across * (cosine * cosine), (along - across) * cosine * sine, label};
}

__device__ inline float probiou(const Gaussian& a, const Gaussian& b) {
    const float tiny = 1e-7f, dx = a.x - b.x, dy = a.y - b.y;
    const float xx = a.xx + b.xx, yy = a.yy + b.yy, xy = a.xy + b.xy, joint = xx * yy - xy * xy;
    const float own = fmaxf(a.xx * a.yy - a.xy * a.xy, 0.0f), other = fmaxf(b.xx * b.yy - b.xy * b.xy, 0.0f);
    const float apart = (xx * dy * dy + yy * dx * dx - 2 * xy * dx * dy) / (4 * (joint + tiny));
    const float distance = apart + logf(joint / (4 * sqrtf(own * other) + tiny) + tiny) / 2;
    if (isnan(distance)) return 0;
    return 1 - sqrtf(1 - expf(-fminf(fmaxf(distance, tiny), 100.0f)) + tiny);
}

// Writes the enclosing corners, and after the score and class the box itself. A stretch changes its angle too.
__device__ inline void write_oriented(float* row, float4 box, float angle, const Request& request) {
    const float cosine = cosf(angle), sine = sinf(angle);
    const float x = ((box.x + box.z) * 0.5f - request.left) / request.gain_x;
    const float y = ((box.y + box.w) * 0.5f - request.top) / request.gain_y;
    const float along_x = cosine / request.gain_x, along_y = sine / request.gain_y;
    const float width = (box.z - box.x) * hypotf(along_x, along_y);
    const float height = (box.w - box.y) * hypotf(sine / request.gain_x, cosine / request.gain_y);
    angle += atan2f(cosine * along_y - sine * along_x, cosine * along_x + sine * along_y);
    const float reach_x = (fabsf(width * cosf(angle)) + fabsf(height * sinf(angle))) / 2;
    const float reach_y = (fabsf(width * sinf(angle)) + fabsf(height * cosf(angle))) / 2;
    row[0] = x - reach_x, row[1] = y - reach_y, row[2] = x + reach_x, row[3] = y + reach_y;
    row[6] = x, row[7] = y, row[8] = width, row[9] = height, row[10] = angle;
}
