// One detection's mask. Needs neither CUDA nor TensorRT.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <vector>

// Only the pixels in a window of the image are stored. `right` and `bottom` lie just outside it.
struct InstanceMask {
    int left = 0, top = 0, right = 0, bottom = 0;
    std::vector<std::uint32_t> words{};  // each row fills whole words, lowest bit first

    std::size_t row_words() const { return static_cast<std::size_t>(right - left + 31) / 32; }
    std::size_t word_count() const { return row_words() * static_cast<std::size_t>(bottom - top); }

    // Whether the image's pixel at `x` and `y` is in the mask. Any position may be asked for.
    bool contains(int x, int y) const {
        if (x < left || x >= right || y < top || y >= bottom) return false;
        return (words[(y - top) * row_words() + (x - left) / 32] >> ((x - left) % 32)) & 1;
    }
    std::size_t area() const {  // in pixels
        std::size_t count = 0;
        for (const std::uint32_t word : words) count += std::bitset<32>(word).count();
        return count;
    }
    bool empty() const {
        return std::all_of(words.begin(), words.end(), [](std::uint32_t word) { return word == 0; });
    }
};
