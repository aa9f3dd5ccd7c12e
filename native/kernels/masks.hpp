// The kernels on masks. runs.hpp has the invariants.
#pragma once

#include <string>
#include <string_view>

#include "kernels/runs.hpp"

namespace bw {

// dense.cpp

// One byte per pixel, 0 for background. Strides are in bytes and may be anything.
struct DensePlane {
    const uint8_t* origin;
    ptrdiff_t row_stride, column_stride;
};

// Adds the mask of the pixels in `crop`, whose corner pixel is at `plane.origin`.
void encode_dense(const DensePlane& plane, const Crop& crop, MaskBuilder& out);

// Sets the mask's pixels in `out`, the row-major pixels of `window`.
void decode_dense(Mask mask, const Crop& window, bool* out);

// Mixes `color` into the mask's pixels of a three-channel image; `alpha` is from 0 to 256.
void blend(Mask mask, const uint8_t* color, int alpha, int32_t width, int32_t height,
           uint8_t* image);

// coco_rle.cpp. Counts are column-major lengths of background and foreground in turn.

void add_counts(const int64_t* counts, size_t size, const Crop& crop, MaskBuilder& out);
std::vector<int64_t> counts_of(Mask mask, int32_t width, int32_t height);
std::vector<int64_t> parse_counts(std::string_view text);
std::string spell_counts(const std::vector<int64_t>& counts);

// polygon.cpp

// Appends to `crossings` the rows where a ring of x, y points switches each column's fill.
void add_crossings(const double* points, size_t count, int32_t width, int32_t height,
                   std::vector<int64_t>& crossings);
// Adds the mask between the crossings, by the even-odd rule.
void fill_crossings(std::vector<int64_t>& crossings, MaskBuilder& out);

// mask_sets.cpp

void add_union(const Masks& masks, const int64_t* members, size_t count, MaskBuilder& out);
void add_intersection(Mask a, Mask b, MaskBuilder& out);
void add_difference(Mask a, Mask b, MaskBuilder& out);

// mask_overlap.cpp

// Writes the overlaps that are not 0 into the row-major matrix `out`, which starts as zeros.
void mask_overlap_matrix(const Masks& a, const Crop* a_crops, const Masks& b, const Crop* b_crops,
                         bool over_smaller, double* out);
// Greedy NMS on mask IoU. The frame's boxes must contain the masks.
void mask_nms(const Masks& masks, const Frame& frame, double threshold, bool* keep);

// mask_shape.cpp

struct Extent {
    Crop tight;  // All zero for an empty mask.
    int64_t area;
};
Extent extent_of(Mask mask);

// The sides of the smallest rectangle, at any angle, that holds the mask's pixel squares.
void min_area_rectangle(Mask mask, double& length, double& width);

}  // namespace bw
