// Whether two lists of detections agree. Needs neither CUDA nor TensorRT.
#pragma once

#include "boxes.hpp"

inline bool within(double a, double b, double gap) { return std::abs(a - b) <= gap; }  // never for a NaN

template <class Edges>
bool edges_within(const Edges& a, const Edges& b, double gap) {
    return within(a.left, b.left, gap) && within(a.top, b.top, gap) && within(a.right, b.right, gap) &&
           within(a.bottom, b.bottom, gap);
}

// By their corners, since a box with its sides swapped and a quarter turn more is the same box.
inline bool oriented_alike(const OrientedBox& a, const OrientedBox& b, double gap) {
    const auto these = a.corners(), those = b.corners();
    for (std::size_t turn = 0; turn < 4; ++turn) {
        bool all = true;
        for (std::size_t index = 0; index < 4; ++index) {
            const auto &one = these[index], &other = those[(index + turn) % 4];
            all = all && within(one[0], other[0], gap) && within(one[1], other[1], gap);
        }
        if (all) return true;
    }
    return false;
}

// The windows may differ as the boxes do, and by a pixel for rounding. Inside both, `share` of the pixels may differ.
inline bool masks_alike(const InstanceMask& a, const InstanceMask& b, double gap, double share) {
    if (a.empty() || b.empty()) return a.empty() && b.empty();
    std::size_t either = 0, changed = 0;
    for (int y = std::max(a.top, b.top); y < std::min(a.bottom, b.bottom); ++y)
        for (int x = std::max(a.left, b.left); x < std::min(a.right, b.right); ++x) {
            either += a.contains(x, y) || b.contains(x, y);
            changed += a.contains(x, y) != b.contains(x, y);
        }
    return edges_within(a, b, gap + 1) && static_cast<double>(changed) <= share * static_cast<double>(either);
}

// The same class, and scores within `tolerance`. All else gets three times that: as a share of the longer side for
// edges, corners and keypoints, as a share of its pixels for a mask, and as it is for a keypoint's score.
inline bool alike(const Detection& a, const Detection& b, double tolerance) {
    const double share = 3 * tolerance, gap = share * std::max({a.right - a.left, a.bottom - a.top, 1.0f});
    const auto points_alike = [&](const Keypoint& one, const Keypoint& other) {
        return within(one.x, other.x, gap) && within(one.y, other.y, gap) && within(one.score, other.score, share);
    };
    return a.class_id == b.class_id && within(a.score, b.score, tolerance) && edges_within(a, b, gap) &&
           std::equal(a.keypoints.begin(), a.keypoints.end(), b.keypoints.begin(), b.keypoints.end(), points_alike) &&
           (a.oriented && b.oriented ? oriented_alike(*a.oriented, *b.oriented, gap) : !a.oriented && !b.oriented) &&
           masks_alike(a.mask, b.mask, gap, share);
}

// How many of `these` have no partner of their own among `others`. One that scores within `tolerance` of the least that
// `others` could hold needs none.
inline int unmatched(const Detections& these, Detections others, double tolerance, float confidence, std::size_t most) {
    const float least = others.size() >= most ? others.back().score : confidence;
    int count = 0;
    for (const Detection& box : these) {
        const auto partner = std::find_if(others.begin(), others.end(), [&](const Detection& other) { return alike(box, other, tolerance); });
        if (partner != others.end()) others.erase(partner);
        else if (!(box.score <= least + tolerance)) ++count;
    }
    return count;
}
