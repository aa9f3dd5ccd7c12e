// COCO's segmentations of a whole dataset. Each becomes a mask only for as long as it is needed.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/masks.hpp"

namespace bw {

// Not owned. It is the union of its rings if it has any, else its counts, else its RLE string.
struct Segmentation {
    struct Ring {
        const double* points;
        size_t count;
    };

    std::vector<Ring> rings;
    const int64_t* counts = nullptr;
    size_t count = 0;
    std::string_view text;
};

// One side of an evaluation. Image i has the rows from starts[i] to starts[i + 1].
struct SegmentedSide {
    const Segmentation* shapes;
    const int64_t* classes;
    const int64_t* starts;
};

// `images` holds the whole image of each segmentation. An unsound one raises.
void measure_segmentations(const std::vector<Segmentation>& shapes, const Crop* images,
                           Extent* out);

// One row-major matrix of IoU for each image, found by truths, laid end to end in `out`, which
// starts as zeros. A crowd is overlapped by the share of the detection that lies in it. Only the
// entries for rows of one class mean anything.
void segmentation_overlaps(const SegmentedSide& found, const SegmentedSide& truths,
                           const bool* is_crowd, const Crop* images, size_t image_count,
                           double* out);

}  // namespace bw
