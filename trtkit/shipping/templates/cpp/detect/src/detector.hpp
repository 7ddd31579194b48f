// An image of any size in; boxes out, with any masks, keypoints or angles.
// Make one Detector for each thread; all can share an engine.
#pragma once

#include "boxes.hpp"
#include "model.hpp"
#include "upload.hpp"

// Letterboxing, the engine, decoding, NMS and masks run as one CUDA graph, whatever the image's size and the thresholds.
class Detector {
public:
    explicit Detector(SharedEngine engine);
    ~Detector();

    Detections operator()(const Image& image) {
        start(image);
        return finish();
    }
    // `start` queues the work, and `finish` waits for it. Pinned or GPU pixels must stay as they are in between.
    // For more images a second, keep several Detectors started at once.
    void start(const Image& image);
    Detections finish();

    const Context& context() const { return context_; }
    bool captured() const { return replayer_.captured(); }

    float confidence = model::confidence;  // keep boxes that score above this
    float iou = model::iou;                // of two boxes that overlap by more than this, drop the worse

private:
    struct Memory;
    void enqueue();
    void enqueue_masks();
    void reserve_masks(std::size_t words);

    std::unique_ptr<Memory> memory_;
    Context context_;  // after the memory, so that it waits for its stream before that goes
    Replayer replayer_;
    bool started_ = false;
};
