// Grouping boxes by their overlap, for fusion and for merging.
#pragma once

#include <vector>

#include "kernels/box.hpp"

namespace bw {

// Both kernels take the rows by falling score, and number the groups as they begin. They write
// each row's number to `group`. A box without area is a group of its own.

// Weighted box fusion. A row joins the group of its class whose mean box it overlaps most, if that
// IoU is strictly over `threshold`. Scores, none under 0, are the weights of the means.
struct Fused {
    std::vector<Box> means;
    std::vector<int64_t> first_rows;
};
Fused fuse_boxes(const Frame& frame, double threshold, int64_t* group);

// Non-maximum merging. A row joins the earliest group of its class whose first box it overlaps by
// `threshold` or more, and by more than 0.
void merge_boxes(const Frame& frame, double threshold, bool over_smaller, int64_t* group);

}  // namespace bw
