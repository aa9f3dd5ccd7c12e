// The kernels on boxes.
#pragma once

#include <vector>

#include "kernels/box.hpp"

namespace bw {

// A row falls when its IoU with a kept row of its class is strictly over `threshold`.
void nms(const Frame& frame, double threshold, bool* keep);

// One of its ways, in nms_few.cpp. It returns false for a frame that another way suits better.
constexpr size_t kFewRows = 128;
bool nms_few(const Frame& frame, double threshold, bool* keep);

// Gaussian soft NMS: each row in turn, best first, multiplies the scores of the remaining rows of
// its class by exp(-IoU^2 / sigma). A row that sinks under `min_score` takes no turn.
void soft_nms(const Frame& frame, double sigma, double min_score, double* scores);

// Links boxes of one class whose space between is at most `gap` on both axes, and gives each row
// the lowest row of its connected group.
void link_boxes(const Box* boxes, const int64_t* classes, size_t count, double gap,
                int64_t* leader);

// Fills the row-major matrix `out` with IoU, or with intersection over the smaller area.
void overlap_matrix(const Box* a, size_t rows, const Box* b, size_t columns, bool over_smaller,
                    double* out);

struct Pair {
    double a, b, iou;
};

// The pairs whose IoU is `least` or more, by rising rows. `least` must be over 0.
std::vector<Pair> close_pairs(const Box* a, size_t rows, const Box* b, size_t columns,
                              double least);

}  // namespace bw
