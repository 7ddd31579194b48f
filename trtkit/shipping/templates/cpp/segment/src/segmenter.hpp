// An image of any size in, a mask of that size out. Make one Segmenter for each thread; all can share an engine.
#pragma once

#include "model.hpp"
#include "network.hpp"

// Views of the Segmenter's pinned memory, which are valid until its next `start`.
struct Segmentation {
    Image mask;     // one channel of class numbers, 0 for the background
    Image overlay;  // BGR, with the classes painted on; its pixels are null unless `Segmenter::overlay` is set
};

class Segmenter {
public:
    explicit Segmenter(SharedEngine engine);

    Segmentation operator()(const Image& image) {
        start(image);
        return finish();
    }
    // `start` queues the work, and `finish` waits for it. Pinned or GPU pixels must stay as they are in between.
    void start(const Image& image);
    Segmentation finish();

    const Context& context() const { return network_.context(); }  // that of the last `start`
    bool captured() const { return network_.captured(); }

    double threshold = model::threshold;  // with one output channel, the probability above which a pixel is foreground
    bool overlay = true;

private:
    DeviceBuffer image_, palette_, mask_, overlay_;
    PinnedBuffer host_mask_, host_overlay_;
    Network network_;  // last, so that it waits for its stream before the buffers go
    Segmentation result_;
    bool started_ = false;
};
