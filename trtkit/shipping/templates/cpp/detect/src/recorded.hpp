// The detections that Python recorded for the self-test. Needs neither CUDA nor TensorRT.
#pragma once

#include "boxes.hpp"
#include "tensor.hpp"

// STEM-windows.npy has each mask's window. STEM-masks.npy has a bit for each pixel of them, lowest first, with no gaps.
inline void read_masks(const std::string& stem, Detections& found) {
    const Tensor windows = read_npy(stem + "-windows.npy").as(Type::Int32);
    const Bytes bits = read_npy(stem + "-masks.npy").as(Type::UInt8).bytes;
    const std::runtime_error damaged("the masks of " + stem + " do not fit its boxes");
    if (item_count(windows.shape) != 4 * found.size()) throw damaged;
    const std::int32_t* edges = windows.data<std::int32_t>();
    std::size_t bit = 0;
    for (Detection& box : found) {
        InstanceMask& mask = box.mask = {edges[0], edges[1], edges[2], edges[3]};
        edges += 4;
        if (mask.left < 0 || mask.top < 0 || mask.right < mask.left || mask.bottom < mask.top) throw damaged;
        const std::size_t width = mask.right - mask.left, height = mask.bottom - mask.top;
        if (bit + width * height > 8 * bits.size()) throw damaged;
        mask.words.resize(mask.word_count());
        for (std::size_t y = 0; y < height; ++y)
            for (std::size_t x = 0; x < width; ++x, ++bit)
                mask.words[y * mask.row_words() + x / 32] |= ((bits[bit / 8] >> (bit % 8)) & 1u) << (x % 32);
    }
}

// STEM-boxes.npy has the rows that `from_rows` takes.
inline Detections read_recorded(const std::string& stem, bool with_masks) {
    const Tensor rows = read_npy(stem + "-boxes.npy").as(Type::Float32);
    const std::size_t width = rows.shape.size() == 2 ? static_cast<std::size_t>(rows.shape[1]) : 0;
    if (width < 6 || (width != 6 + 5 && width % 3)) throw std::runtime_error(stem + "-boxes.npy has no rows of detections");
    Detections found = from_rows(rows.data<float>(), item_count(rows.shape) / width, width);
    if (with_masks) read_masks(stem, found);
    return found;
}
