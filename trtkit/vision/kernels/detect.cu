// From a YOLO head's output to boxes in the image: find_candidates, then select_boxes.
// NumPy reference: trtkit/graph/outputs/boxes.py and trtkit/vision/detect/postprocess.py.
// Define HALF_OUTPUT for an engine whose output is FP16.

#ifdef HALF_OUTPUT
typedef unsigned short Output;
__device__ float to_float(Output bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#else
typedef float Output;
__device__ float to_float(Output value) { return value; }
#endif

struct Table {
    const Output* data;
    long long image_stride, row_stride, column_stride;  // in items; a row is a candidate

    __device__ float at(int image, int row, int column) const {
        return to_float(data[image * image_stride + row * row_stride + column * column_stride]);
    }
};

struct Head {
    Table boxes;                   // four box numbers; then objectness, or score and class, where the layout has them
    Table scores;                  // starts at the first class
    const unsigned char* wanted;   // a flag for each class below wanted_size; null keeps every class
    long long capacity;            // keys for each image
    int wanted_size, candidates, classes;
    int objectness, corners, nms_free;
    int multi_label, agnostic, max_detections, max_candidates;
    float scale_x, scale_y;
};

struct Request {
    float confidence, iou;
    float left, top, gain_x, gain_y, width, height;
};

// Score in the high half, and the complement of row * classes + class in the low: larger is better, and none are equal.
typedef unsigned long long Key;

const int BLOCK = 1024;
const unsigned WHOLE_WARP = 0xffffffffu;

__device__ float4 box_at(const Head& head, int image, int row) {
    const float a = head.boxes.at(image, row, 0) * head.scale_x, b = head.boxes.at(image, row, 1) * head.scale_y;
    const float c = head.boxes.at(image, row, 2) * head.scale_x, d = head.boxes.at(image, row, 3) * head.scale_y;
    if (head.corners) return make_float4(a, b, c, d);
    return make_float4(a - c * 0.5f, b - d * 0.5f, a + c * 0.5f, b + d * 0.5f);
}

// -1 where an NMS-free head gives something that is no class number.
__device__ int class_at(const Head& head, int image, int row, int column) {
    if (!head.nms_free) return column;
    const float number = head.boxes.at(image, row, 5);
    return number >= 0.0f && number < 16777216.0f ? static_cast<int>(number) : -1;
}

__device__ void offer(const Head& head, int image, int row, int column, float score, Key* keys, int* counts) {
    const float4 box = box_at(head, image, row);
    const int label = class_at(head, image, row, column);
    if (label < 0 || !(isfinite(box.x) && isfinite(box.y) && isfinite(box.z) && isfinite(box.w))) return;
    if (head.wanted && (label >= head.wanted_size || !head.wanted[label])) return;
    const unsigned place = static_cast<unsigned>(row) * head.classes + column;
    keys[image * head.capacity + atomicAdd(counts + image, 1)] = static_cast<Key>(__float_as_uint(score)) << 32 | ~place;
}

// One thread for each candidate; blockIdx.y is the slot in the batch. `counts` must be zero; select_boxes leaves it so.
extern "C" __global__ void find_candidates(Head head, const Request* requests, Key* keys, int* counts) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x, image = blockIdx.y;
    if (row >= head.candidates) return;
    const float confidence = requests[image].confidence;
    const float weight = head.objectness ? head.boxes.at(image, row, 4) : 1.0f;
    if (head.multi_label) {
        for (int column = 0; column < head.classes; ++column) {
            const float score = head.scores.at(image, row, column) * weight;
            if (score > confidence) offer(head, image, row, column, score, keys, counts);
        }
        return;
    }
    float best = confidence;
    int best_column = -1;
#pragma unroll 16
    for (int column = 0; column < head.classes; ++column) {
        const float score = head.scores.at(image, row, column) * weight;
        if (score > best) best = score, best_column = column;
    }
    if (best_column >= 0) offer(head, image, row, best_column, best, keys, counts);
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

__device__ void write_row(float* row, float4 box, Key key, int label, const Request& request) {
    row[0] = fminf(fmaxf((box.x - request.left) / request.gain_x, 0.0f), request.width);
    row[1] = fminf(fmaxf((box.y - request.top) / request.gain_y, 0.0f), request.height);
    row[2] = fminf(fmaxf((box.z - request.left) / request.gain_x, 0.0f), request.width);
    row[3] = fminf(fmaxf((box.w - request.top) / request.gain_y, 0.0f), request.height);
    row[4] = __uint_as_float(static_cast<unsigned>(key >> 32));
    row[5] = label;
}

// Greedy NMS, exact for any number of candidates: they are taken in rounds of BLOCK, best first, one to a thread.
// One block of BLOCK threads for each image. `kept_boxes` and `kept_labels` are scratch, max_detections for each image.
extern "C" __global__ void __launch_bounds__(BLOCK)
select_boxes(Head head, const Request* requests, const Key* keys, int* counts, float4* kept_boxes, int* kept_labels,
             float* rows, int* found) {
    __shared__ Key sorted[BLOCK];
    __shared__ float4 boxes[BLOCK];
    __shared__ int labels[BLOCK];
    __shared__ unsigned survivors[2][BLOCK / 32];  // two copies in turn, so that a step needs one barrier

    const int image = blockIdx.x, me = threadIdx.x, lane = me % 32;
    const Request request = requests[image];
    const int count = counts[image], limit = min(count, head.max_candidates);
    keys += image * head.capacity;
    kept_boxes += image * head.max_detections;
    kept_labels += image * head.max_detections;
    rows += image * head.max_detections * 6;

    Key ceiling = ~0ull;
    int kept = 0;
    for (int done = 0; done < limit && kept < head.max_detections; done += BLOCK) {
        const int size = min(BLOCK, limit - done);
        const Key least = count - done > size ? key_of_rank(keys, count, ceiling, size) : 0;
        sort_round(keys, count, least, ceiling, size, sorted);
        ceiling = least;

        bool alive = me < size;
        float4 box = make_float4(0, 0, 0, 0);
        int label = 0;
        if (alive) {
            const unsigned place = ~static_cast<unsigned>(sorted[me]);
            boxes[me] = box = box_at(head, image, place / head.classes);
            labels[me] = label = class_at(head, image, place / head.classes, place % head.classes);
        }
        if (head.nms_free) {
            if (alive && kept + me < head.max_detections) write_row(rows + (kept + me) * 6, box, sorted[me], label, request);
            kept = min(kept + size, head.max_detections);
            continue;
        }
        for (int other = 0; alive && other < kept; ++other)
            alive = !((head.agnostic || kept_labels[other] == label) && overlaps(kept_boxes[other], box, request.iou));

        for (int turn = 0; kept < head.max_detections; turn ^= 1, ++kept) {
            const unsigned in_my_warp = __ballot_sync(WHOLE_WARP, alive);
            if (lane == 0) survivors[turn][me / 32] = in_my_warp;
            __syncthreads();
            const unsigned warps = __ballot_sync(WHOLE_WARP, survivors[turn][lane] != 0);
            if (!warps) break;
            const int warp = __ffs(warps) - 1, best = warp * 32 + __ffs(survivors[turn][warp]) - 1;
            if (me == best) {
                kept_boxes[kept] = box, kept_labels[kept] = label, alive = false;
                write_row(rows + kept * 6, box, sorted[me], label, request);
            } else if (alive && (head.agnostic || labels[best] == label)) {
                alive = !overlaps(boxes[best], box, request.iou);
            }
        }
    }
    __syncthreads();
    if (me == 0) found[image] = kept, counts[image] = 0;
}
