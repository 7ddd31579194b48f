// Finds objects in images: a line for each, with its class, score, left, top, right and bottom. A mask's area, the
// keypoints or the oriented box follow on a line of their own. --save writes each mask, as PREFIX0-mask0.pgm and so on.
#include "detector.hpp"
#include "image_program.hpp"

static void print(const Detection& box) {
    std::printf("  %s  %.2f  %.1f %.1f %.1f %.1f\n", label_of(box.class_id, model::names).c_str(), box.score, box.left,
                box.top, box.right, box.bottom);
    if (model::has_masks) std::printf("    mask  %zu pixels\n", box.mask.area());
    if (!box.keypoints.empty()) {
        std::printf("    keypoints");
        for (const Keypoint& point : box.keypoints) std::printf("  %.1f %.1f %.2f", point.x, point.y, point.score);
        std::printf("\n");
    }
    if (const auto& turned = box.oriented)
        std::printf("    oriented  %.1f %.1f %.1f %.1f %.4f\n", turned->x, turned->y, turned->width, turned->height, turned->angle);
}

// At the image's size, with 255 inside the mask.
static void save(const std::string& path, const InstanceMask& mask, const Image& image) {
    Bytes pixels;
    pixels.reserve(static_cast<std::size_t>(image.width) * image.height);
    for (int y = 0; y < image.height; ++y)
        for (int x = 0; x < image.width; ++x) pixels.push_back(mask.contains(x, y) ? 255 : 0);
    write_image(path, {pixels.data(), image.width, image.height, 1});
}

static int infer(const Arguments& arguments) {
    const double confidence = arguments.number("--confidence", model::confidence, 0, 1);
    const double iou = arguments.number("--iou", model::iou, 0, 1);
    const std::string prefix = arguments.text("--save");
    if (!prefix.empty() && !model::has_masks) throw std::invalid_argument("--save writes masks, and this model gives none");
    const auto make = [&](const SharedEngine& engine) {
        auto detector = std::make_unique<Detector>(engine);
        detector->confidence = static_cast<float>(confidence);
        detector->iou = static_cast<float>(iou);
        return detector;
    };
    return for_each_image<Detector>(arguments, make, [&](Detector& detector, const Image& image, std::size_t number) {
        const Detections found = detector(image);
        for (std::size_t index = 0; index < found.size(); ++index) {
            print(found[index]);
            if (!prefix.empty())
                save(prefix + std::to_string(number) + "-mask" + std::to_string(index) + ".pgm", found[index].mask, image);
        }
    });
}

int main(int argc, char** argv) {
    return run_program(argc, argv,
                       "infer IMAGE.ppm... [--confidence P] [--iou P] [--save PREFIX] [--engine FILE] [--time RUNS] [--threads N]",
                       infer);
}
