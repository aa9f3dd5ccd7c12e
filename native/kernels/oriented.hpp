// The kernels on oriented boxes. Each box is eight finite numbers: x and y of its four corners.
#pragma once

#include "kernels/quad.hpp"

namespace bw {

// Fills the row-major matrix `out` with IoU, or with intersection over the smaller area.
void oriented_overlap(const double* a, size_t rows, const double* b, size_t columns,
                      bool over_smaller, double* out);

// A row falls when its IoU with a kept row of its class is strictly over `threshold`.
void oriented_nms(const Quad* quads, const Frame& extents, double threshold, bool* keep);

// The length is the longer side. The angle, in radians, leads clockwise from the x axis to it.
struct Rectangle {
    double x, y, length, width, angle;
};

// The rectangle of least area, at any angle, around the points. Of equal ones, the longest.
Rectangle smallest_rectangle(const Point2* points, size_t count);

}  // namespace bw
