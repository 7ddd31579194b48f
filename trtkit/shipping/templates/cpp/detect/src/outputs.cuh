// The kernels that decode the engine's outputs, and where in them each part of a detection lies. Include this in one file only.
#pragma once

#include "model.hpp"  // says whether the outputs are FP16
#include "upload.hpp"

#include "kernels/detect.cu"
#include "kernels/instances.cu"

static std::runtime_error unfit(const Context& context, const char* output) {
    return std::runtime_error(std::string("`") + output + "` has the shape " + to_text(context.shape(output)) +
                              ", which does not fit the layout that the project was shipped for");
}

// How many numbers an output has for each candidate of one image.
static int columns_of(const Context& context, const char* output, int candidates) {
    const std::size_t items = item_count(context.shape(output)), rows = static_cast<std::size_t>(model::batch) * candidates;
    if (!items || items % rows) throw unfit(context, output);
    return static_cast<int>(items / rows);
}

// An output, as a row for each candidate that starts at `first_column` and has at least `needed` more.
static Table table_of(const Context& context, const char* output, int candidates, int first_column, int needed) {
    require_type(context, output, model::output_type);
    const long long columns = columns_of(context, output, candidates);
    if (first_column < 0 || first_column + needed > columns) throw unfit(context, output);
    const long long row = model::candidates_last ? 1 : columns, column = model::candidates_last ? candidates : 1;
    return {static_cast<const Output*>(context.address(output)) + first_column * column, columns * candidates, row, column};
}

// An NMS plugin's output of `count` whole numbers for each image.
static const int* whole_numbers(const Context& context, const char* output, int count) {
    require_type(context, output, Type::Int32);
    if (columns_of(context, output, count) != 1) throw unfit(context, output);
    return static_cast<const int*>(context.address(output));
}

static Head head_of(const Context& context) {
    if (!context.capturable()) throw std::runtime_error("the size of an output depends on the data");
    const Shape& shape = context.shape(model::boxes);
    const int candidates = shape.size() < 3 ? 0 : static_cast<int>(shape[model::candidates_last ? 2 : 1]);
    if (candidates < 1) throw unfit(context, model::boxes);
    const int other_columns = model::first_score + model::extras + (model::activation == SOFTMAX ? 1 : 0);

    Head head{};
    head.candidates = candidates;
    head.classes = model::labelled ? 1 : columns_of(context, model::scores, candidates) - other_columns;
    if (head.classes < 1) throw unfit(context, model::scores);
    head.boxes = table_of(context, model::boxes, candidates, 0, 4);
    head.scores = table_of(context, model::scores, candidates, model::first_score, head.classes);
    const int first_extra = columns_of(context, model::boxes, candidates) - model::extras;
    if (model::extras > 0) head.extras = table_of(context, model::boxes, candidates, first_extra, model::extras);
    if (*model::count) {
        head.rows_in_use = whole_numbers(context, model::count, 1);
        if (context.type(model::labels) == model::output_type) head.labels = table_of(context, model::labels, candidates, 0, 1);
        else head.whole_labels = whole_numbers(context, model::labels, candidates);
    } else if (model::labelled) {
        head.labels = table_of(context, model::boxes, candidates, 5, 1);
    }
    head.capacity = static_cast<long long>(candidates) * (model::multi_label ? head.classes : 1);
    head.activation = model::activation;
    head.corners = model::corners;
    head.nms_free = model::nms_free;
    head.extras_kind = model::extras_kind;
    head.points = model::keypoints;
    head.point_values = model::keypoint_values;
    head.multi_label = model::multi_label;
    head.agnostic = model::agnostic;
    head.max_detections = model::max_detections;
    head.max_candidates = static_cast<int>(std::min<long long>(model::max_candidates, head.capacity));
    head.scale_x = model::box_scale_x;
    head.scale_y = model::box_scale_y;
    return head;
}

static Prototypes prototypes_of(const Context& context) {
    require_type(context, model::prototypes, model::output_type);
    const Shape& shape = context.shape(model::prototypes);
    if (shape.size() != 4 || shape[1] != model::extras || !item_count(shape)) throw unfit(context, model::prototypes);
    const int height = static_cast<int>(shape[2]), width = static_cast<int>(shape[3]);
    return {static_cast<const Output*>(context.address(model::prototypes)), model::extras, width, height,
            static_cast<float>(1.0 * width / model::width), static_cast<float>(1.0 * height / model::height)};
}
