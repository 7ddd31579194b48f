// From a detector's outputs to rows of results in the image: find_candidates, then select_boxes.
// NumPy reference: trtkit/graph/outputs/boxes.py and trtkit/vision/detect/heads.py.

#include "head.cuh"
#include "oriented.cuh"

// Score in the high half, and the complement of row * classes + class in the low: larger is better, and none are equal.
typedef unsigned long long Key;

const int BLOCK = 1024;
const unsigned WHOLE_WARP = 0xffffffffu;

__device__ float4 box_at(const Head& head, int image, int row) {
    float a = head.boxes.at(image, row, 0), b = head.boxes.at(image, row, 1);
    float c = head.boxes.at(image, row, 2), d = head.boxes.at(image, row, 3);
    // An NMS plugin passes its input's units on, and no box in pixels is this small.
    const bool in_pixels = head.rows_in_use && fmaxf(fmaxf(fabsf(a), fabsf(b)), fmaxf(fabsf(c), fabsf(d))) > 2;
    if (!in_pixels) a *= head.scale_x, b *= head.scale_y, c *= head.scale_x, d *= head.scale_y;
    if (head.corners) return make_float4(a, b, c, d);
    return make_float4(a - c * 0.5f, b - d * 0.5f, a + c * 0.5f, b + d * 0.5f);
}

// -1 where a row has something that is no class number.
__device__ int class_at(const Head& head, int image, int row, int column) {
    if (!head.labels.data && !head.whole_labels) return column;
    const float number = head.whole_labels ? head.whole_labels[image * head.candidates + row] : head.labels.at(image, row, 0);
    return number >= 0.0f && number < 16777216.0f ? static_cast<int>(number) : -1;
}

__device__ void offer(const Head& head, int image, int row, int column, float score, Key* keys, int* counts) {
    const float4 box = box_at(head, image, row);
    const int label = class_at(head, image, row, column);
    if (label < 0 || !(isfinite(box.x) && isfinite(box.y) && isfinite(box.z) && isfinite(box.w))) return;
    if (head.extras_kind == ANGLE && !isfinite(head.extras.at(image, row, 0))) return;
    if (head.wanted && (label >= head.wanted_size || !head.wanted[label])) return;
    const unsigned place = static_cast<unsigned>(row) * head.classes + column;
    keys[image * head.capacity + atomicAdd(counts + image, 1)] = static_cast<Key>(__float_as_uint(score)) << 32 | ~place;
}

// `score_of` turns one of the row's columns into its score.
template <class Score>
__device__ void offer_row(const Head& head, int image, int row, float confidence, Key* keys, int* counts, Score score_of) {
    if (head.multi_label) {
        for (int column = 0; column < head.classes; ++column) {
            const float score = score_of(head.scores.at(image, row, column));
            if (score > confidence) offer(head, image, row, column, score, keys, counts);
        }
        return;
    }
    float best = confidence;
    int best_column = -1;
#pragma unroll 16
    for (int column = 0; column < head.classes; ++column) {
        const float score = score_of(head.scores.at(image, row, column));
        if (score > best) best = score, best_column = column;
    }
    if (best_column >= 0) offer(head, image, row, best_column, best, keys, counts);
}

// One thread for each candidate; blockIdx.y is the slot in the batch. `counts` must be zero; select_boxes leaves it so.
extern "C" __global__ void find_candidates(Head head, const Request* requests, Key* keys, int* counts) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x, image = blockIdx.y;
    if (row >= head.candidates || (head.rows_in_use && row >= head.rows_in_use[image])) return;
    const float confidence = requests[image].confidence;
    if (head.activation == SOFTMAX) {  // one more column follows the classes, for "no object"
        float peak = head.scores.at(image, row, head.classes), total = 0;
        for (int column = 0; column < head.classes; ++column) peak = fmaxf(peak, head.scores.at(image, row, column));
        for (int column = 0; column <= head.classes; ++column) total += expf(head.scores.at(image, row, column) - peak);
        offer_row(head, image, row, confidence, keys, counts, [=](float logit) { return expf(logit - peak) / total; });
    } else if (head.activation == SIGMOID) {
        offer_row(head, image, row, confidence, keys, counts, [](float logit) { return 1 / (1 + expf(-logit)); });
    } else {
        const float weight = head.activation == OBJECTNESS ? head.boxes.at(image, row, 4) : 1.0f;
        offer_row(head, image, row, confidence, keys, counts, [=](float score) { return score * weight; });
    }
}

// The rank-th largest key below `ceiling`, found a byte at a time. Called by the whole block.
__device__ Key key_of_rank(const Key* keys, int count, Key ceiling, int rank) {
    __shared__ int histogram[256], chosen, still_to_pass;
    Key prefix = 0, known = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
        if (threadIdx.x < 256) histogram[threadIdx.x] = 0;
        __syncthreads();
        for (int index = threadIdx.x; index < count; index += BLOCK) {
            const Key key = keys[index];
            if (key < ceiling && (key & known) == prefix) atomicAdd(histogram + (key >> shift & 255), 1);
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            int byte = 255, left = rank;
            while (histogram[byte] < left) left -= histogram[byte--];
            chosen = byte, still_to_pass = left;
        }
        __syncthreads();
        prefix |= static_cast<Key>(chosen) << shift;
        known |= 255ull << shift;
        rank = still_to_pass;
    }
    return prefix;
}

// Puts the `size` keys in [least, ceiling) into `sorted`, best first. Called by the whole block.
__device__ void sort_round(const Key* keys, int count, Key least, Key ceiling, int size, Key* sorted) {
    __shared__ Key gathered[BLOCK];
    __shared__ int filled;
    if (threadIdx.x == 0) filled = 0;
    __syncthreads();
    for (int index = threadIdx.x; index < count; index += BLOCK) {
        const Key key = keys[index];
        if (key >= least && key < ceiling) gathered[atomicAdd(&filled, 1)] = key;
    }
    __syncthreads();
    if (threadIdx.x < size) {
        const Key key = gathered[threadIdx.x];
        int better = 0;
        for (int other = 0; other < size; ++other) better += gathered[other] > key;
        sorted[better] = key;
    }
    __syncthreads();
}

__device__ bool overlaps(float4 a, float4 b, float limit) {
    const float shared = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0.0f) * fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0.0f);
    return shared / ((a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - shared) > limit;
}

// Writes one image's rows of results. Called by the whole block.
__device__ void write_rows(const Head& head, int image, const Request& request, const Kept* kept, int count, float* rows) {
    const int width = row_width(head);
    for (int index = threadIdx.x; index < count; index += BLOCK) {
        const Kept found = kept[index];
        float* row = rows + index * width;
        if (head.extras_kind == ANGLE) {
            write_oriented(row, found.box, head.extras.at(image, found.row, 0), request);
        } else {
            row[0] = request.image_x(found.box.x), row[1] = request.image_y(found.box.y);
            row[2] = request.image_x(found.box.z), row[3] = request.image_y(found.box.w);
        }
        row[4] = found.score, row[5] = found.label;
    }
    for (int index = threadIdx.x; index < count * head.points * 3; index += BLOCK) {
        const int detection = index / (head.points * 3), column = index % (head.points * 3), part = column % 3;
        float value = 1;
        if (part < head.point_values) value = head.extras.at(image, kept[detection].row, column / 3 * head.point_values + part);
        if (part < 2) value = part ? request.image_y(value * head.scale_y) : request.image_x(value * head.scale_x);
        rows[detection * width + 6 + column] = value;
    }
}

// NMS, exact for any number of candidates: they are taken in rounds of BLOCK, best first, one to a thread. It is greedy,
// except that an oriented box is dropped by any better one. One block of BLOCK threads for each image.
// For each image, `kept` has room for max_detections, and for oriented boxes `seen` has room for max_candidates.
// `found` and `kept_counts` both get the number of rows: the first for the host, and the second for later kernels.
extern "C" __global__ void __launch_bounds__(BLOCK)
select_boxes(Head head, const Request* requests, const Key* keys, int* counts, Gaussian* seen, Kept* kept, int* kept_counts,
             float* rows, int* found) {
    __shared__ Key sorted[BLOCK];
    __shared__ float4 boxes[BLOCK];
    __shared__ int labels[BLOCK];
    __shared__ unsigned survivors[2][BLOCK / 32];  // two copies in turn, so that a step needs one barrier

    const int image = blockIdx.x, me = threadIdx.x, lane = me % 32;
    const Request request = requests[image];
    const int count = counts[image], limit = min(count, head.max_candidates);
    const bool greedy = head.extras_kind != ANGLE;
    keys += image * head.capacity;
    kept += image * head.max_detections;

    Key ceiling = ~0ull;
    int total = 0;
    for (int done = 0; done < limit && total < head.max_detections; done += BLOCK) {
        const int size = min(BLOCK, limit - done);
        const Key least = count - done > size ? key_of_rank(keys, count, ceiling, size) : 0;
        sort_round(keys, count, least, ceiling, size, sorted);
        ceiling = least;

        bool alive = me < size;
        Kept mine = {};
        if (alive) {
            const unsigned place = ~static_cast<unsigned>(sorted[me]);
            mine.row = place / head.classes;
            mine.score = __uint_as_float(static_cast<unsigned>(sorted[me] >> 32));
            boxes[me] = mine.box = box_at(head, image, mine.row);
            labels[me] = mine.label = class_at(head, image, mine.row, place % head.classes);
        }
        if (head.nms_free) {
            if (alive && total + me < head.max_detections) kept[total + me] = mine;
            total = min(total + size, head.max_detections);
            continue;
        }
        if (greedy) {
            for (int other = 0; alive && other < total; ++other)
                alive = !((head.agnostic || kept[other].label == mine.label) && overlaps(kept[other].box, mine.box, request.iou));
        } else {
            Gaussian* better = seen + static_cast<long long>(image) * head.max_candidates;
            Gaussian shape = {};
            if (alive) better[done + me] = shape = gaussian(mine.box, head.extras.at(image, mine.row, 0), mine.label);
            __syncthreads();
            for (int other = 0; alive && other < done + me; ++other)
                alive = !((head.agnostic || better[other].label == mine.label) && probiou(better[other], shape) > request.iou);
        }

        for (int turn = 0; total < head.max_detections; turn ^= 1, ++total) {
            const unsigned in_my_warp = __ballot_sync(WHOLE_WARP, alive);
            if (lane == 0) survivors[turn][me / 32] = in_my_warp;
            __syncthreads();
            const unsigned warps = __ballot_sync(WHOLE_WARP, survivors[turn][lane] != 0);
            if (!warps) break;
            const int warp = __ffs(warps) - 1, best = warp * 32 + __ffs(survivors[turn][warp]) - 1;
            if (me == best) {
                kept[total] = mine, alive = false;
            } else if (alive && greedy && (head.agnostic || labels[best] == mine.label)) {
                alive = !overlaps(boxes[best], mine.box, request.iou);
            }
        }
    }
    __syncthreads();
    write_rows(head, image, request, kept, total, rows + static_cast<long long>(image) * head.max_detections * row_width(head));
    if (me == 0) found[image] = kept_counts[image] = total, counts[image] = 0;
}
