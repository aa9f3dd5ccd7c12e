// Exposure, sharpness and noise of an image, from a sample of small patches.
//
// Patches are spread evenly over the image, in an order that follows no grid. Of each, four lines
// are read: its middle row, its middle column and its two diagonals. Grey is (R + 2G + B) / 4, so
// the order of the channels does not matter.
#pragma once

#include "kernels/pixels.hpp"

namespace bw {

constexpr int kPatchSide = 16;
constexpr int kDirections = 4;

// All are shares: of white, or for sharpness, of an edge's height.
struct Fitness {
    double brightness, black_level, contrast;
    double sharpness[kDirections];  // Along a row, a column, the falling and the rising diagonal.
    double noise;
};

// Both sides of the picture must be at least kPatchSide. `white` is the value that stands for it.
Fitness measure_fitness(const Picture<uint8_t>& picture, int white);
Fitness measure_fitness(const Picture<uint16_t>& picture, int white);

}  // namespace bw
