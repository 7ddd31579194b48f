// Detections, and how they are read from what the kernels write. Needs neither CUDA nor TensorRT.
#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "instance_mask.hpp"

struct Keypoint {
    float x, y;
    float score;  // 1 if the model gives none
};

struct OrientedBox {
    float x, y;  // the centre
    float width, height;
    float angle;  // in radians, clockwise from the image's x axis to the side of `width`

    std::array<std::array<float, 2>, 4> corners() const {  // x and y of each, in Ultralytics' order
        const float cosine = std::cos(angle), sine = std::sin(angle);
        const auto corner = [&](float along, float across) {
            return std::array<float, 2>{x + (along * cosine - across * sine) / 2, y + (along * sine + across * cosine) / 2};
        };
        return {corner(width, height), corner(width, -height), corner(-width, -height), corner(-width, height)};
    }
};

// Every position is in the image's own pixels. What the model's head does not give is empty.
struct Detection {
    float left, top, right, bottom;  // of an oriented box, the upright one around it
    float score;
    int class_id;
    std::vector<Keypoint> keypoints{};
    InstanceMask mask{};
    std::optional<OrientedBox> oriented{};
};
using Detections = std::vector<Detection>;  // best first

// A row has corners, score and class. It goes on with three numbers for each keypoint, or five for an oriented box.
inline Detections from_rows(const float* rows, std::size_t count, std::size_t width = 6) {
    Detections found;
    found.reserve(count);
    for (const float* row = rows; found.size() < count; row += width) {
        Detection& box = found.emplace_back(Detection{row[0], row[1], row[2], row[3], row[4], static_cast<int>(row[5])});
        if (width == 6 + 5) {
            box.oriented = OrientedBox{row[6], row[7], row[8], row[9], row[10]};
        } else {
            for (const float* point = row + 6; point < row + width; point += 3)
                box.keypoints.push_back({point[0], point[1], point[2]});
        }
    }
    return found;
}

// The pixels that a box's mask may cover, as in kernels/instances.cu. It has no words yet.
inline InstanceMask window_of(const Detection& box) {
    const auto up = [](float edge) { return static_cast<int>(std::ceil(edge)); };
    const int left = up(box.left), top = up(box.top);
    return {left, top, std::max(up(box.right), left), std::max(up(box.bottom), top)};
}

inline std::size_t mask_word_count(const Detections& found) {
    std::size_t count = 0;
    for (const Detection& box : found) count += window_of(box).word_count();
    return count;
}

// `words` has the boxes' masks one after another. A box whose mask is empty is dropped, as Ultralytics drops it.
inline void add_masks(Detections& found, const std::uint32_t* words) {
    for (Detection& box : found) {
        box.mask = window_of(box);
        box.mask.words.assign(words, words + box.mask.word_count());
        words += box.mask.word_count();
    }
    found.erase(std::remove_if(found.begin(), found.end(), [](const Detection& box) { return box.mask.empty(); }), found.end());
}
