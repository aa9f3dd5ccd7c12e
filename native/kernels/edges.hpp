// Looking for known edges in an image, each along its own normal.
#pragma once

#include <cstddef>

namespace bw {

constexpr int kMaxEdgeReach = 8;

// Pixel (column, row) has its centre at (column + 0.5, row + 0.5). Both sides are at least 2.
struct GreyImage {
    const float* pixels;
    int width, height;
};

// A place, and the unit normal that points from dark to bright.
struct Edge {
    float x, y, normal_x, normal_y;
};

// One value for each edge. All three are 0 where brightness has no peak of rise within reach.
struct EdgeReadings {
    float* offset;  // Pixels along the normal, from the expected place to the rise.
    float* rise;    // Brightness gained per pixel along the normal; -1 if the place is out of view.
    float* slant;   // Brightness gained per pixel at a right angle to the normal.
};

// `matrix` is 2x3, and takes the edges into the image by a turn or mirroring, a scale and a shift.
// Of several rises within `reach` pixels, a steep and near one is preferred; ties go to the first.
void read_edges(const GreyImage& image, const Edge* edges, size_t count, const double* matrix,
                int reach, const EdgeReadings& out);

}  // namespace bw
