// Developing a colour camera's raw frame: all of it, or only the pixels that a kernel reads.
//
// Development is bilinear. Beyond the border the mosaic is mirrored, which keeps its pattern. A raw
// `Picture` has one channel, and at least 2x2 pixels.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kernels/pixels.hpp"

namespace bw {

// Writes row `y` as interleaved RGB.
void develop_row(const Picture<uint8_t>& raw, int y, uint8_t* out);
void develop_row(const Picture<uint16_t>& raw, int y, uint16_t* out);

// Holds the sum of four values. Narrow numbers fill more lanes of a vector.
template <class T>
using SumOfFour = std::conditional_t<sizeof(T) == 1, uint16_t, uint32_t>;

// A row holds green and a colour of its own. The rows next to it hold green and the other colour.
template <class T>
struct Developed {
    T own, green, other;
};

// `at` points into a mosaic whose rows lie `down` apart, and must have all eight neighbours.
template <class T>
inline Developed<T> develop_pixel(const T* at, ptrdiff_t down, bool is_green) {
    using Sum = SumOfFour<T>;
    const Sum beside = Sum(at[-1] + at[1]), upright = Sum(at[-down] + at[down]);
    const Sum corners = Sum(at[-down - 1] + at[-down + 1] + at[down - 1] + at[down + 1]);
    const T mean_beside = T(Sum(beside + 1) >> 1), mean_upright = T(Sum(upright + 1) >> 1);
    const T mean_of_sides = T(Sum(beside + upright + 2) >> 2);
    const T mean_of_corners = T(Sum(corners + 2) >> 2), measured = *at;
    return {is_green ? mean_beside : measured, is_green ? measured : mean_of_sides,
            is_green ? mean_upright : mean_of_corners};
}

template <class T>
inline bool is_green_at(const Picture<T>& raw, int x, int y) {
    return (x + y + raw.first_red / 2 + raw.first_red) % 2 == 1;
}

template <class T>
inline bool row_has_red(const Picture<T>& raw, int y) {
    return y % 2 == raw.first_red / 2;
}

// Copies a window that lies in the picture, with a margin of one pixel, to rows `down` apart.
template <class T>
inline void copy_with_margin(const Picture<T>& raw, int left, int top, int width, int height,
                             T* out, ptrdiff_t down) {
    const int before = left > 0 ? left - 1 : 1;
    const int after = left + width < raw.width ? left + width : raw.width - 2;
    for (int y = top - 1; y <= top + height; ++y, out += down) {
        const int mirrored = y < 0 ? 1 : y < raw.height ? y : raw.height - 2;
        const T* row = raw.pixels + mirrored * raw.row_stride;
        out[0] = row[before];
        std::memcpy(out + 1, row + left, size_t(width) * sizeof(T));
        out[width + 1] = row[after];
    }
}

}  // namespace bw
