// The connected regions of a map, straight into runs. Pixels connect by an edge or a corner.
// Regions come in the order of their first pixels: by column, and then by row.
#pragma once

#include "kernels/runs.hpp"

namespace bw {

// Pixels that lie row by row, without gaps.
template <class Pixel>
struct Map {
    const Pixel* pixels;
    int32_t width, height;
};

// Adds the regions of scores at or over `level`, and gives each one's highest score. Throws if
// a score is NaN or outside 0 to 1 by more than `slack`. Made for float and double.
template <class Score>
std::vector<double> add_regions_over(const Map<Score>& map, double level, double slack,
                                     MaskBuilder& out);

// Adds the regions of equal labels, but for those of `background`, and gives each one's label.
// Made for uint8_t, int32_t and int64_t.
template <class Label>
std::vector<int64_t> add_labelled_regions(const Map<Label>& map, int64_t background,
                                          MaskBuilder& out);

}  // namespace bw
