// Developing a colour camera's raw frame: all of it, or only the pixels that a kernel reads.
//
// Development is bilinear. Beyond the border the mosaic is mirrored, which keeps its pattern. A raw
// `Picture` has one channel, and at least 2x2 pixels.
#pragma once

#include <algorithm>
#include <cstring>

#include "kernels/pixels.hpp"

namespace bw {

// Writes row `y` as interleaved RGB.
void develop_row(const Picture<uint8_t>& raw, int y, uint8_t* out);
void develop_row(const Picture<uint16_t>& raw, int y, uint16_t* out);

// Means are rounded, with halves going up. They stay in T, which fills the most lanes.
template <class T>
inline T mean_of(T a, T b) {
    return T((a + b + 1) >> 1);
}

// The mean of two means is one too high where both steps have rounded up.
template <class T>
inline T mean_of(T a, T b, T c, T d) {
    const T first = mean_of(a, b), second = mean_of(c, d);
    return T(mean_of(first, second) - (((a ^ b) | (c ^ d)) & (first ^ second) & 1));
}

// A row holds green and a colour of its own. The rows next to it hold green and the other colour.
template <class T>
struct Developed {
    T own, green, other;
};

// `at` points at the pixel, and `above` and `below` at its neighbours. Each has one on either side.
template <class T>
inline Developed<T> develop_pixel(const T* above, const T* at, const T* below, bool is_green) {
    const T measured = *at, beside = mean_of(at[-1], at[1]), upright = mean_of(*above, *below);
    const T sides = mean_of(at[-1], at[1], *above, *below);
    const T corners = mean_of(above[-1], above[1], below[-1], below[1]);
    return {is_green ? beside : measured, is_green ? measured : sides,
            is_green ? upright : corners};
}

// The same in a window whose rows lie `down` apart.
template <class T>
inline Developed<T> develop_pixel(const T* at, ptrdiff_t down, bool is_green) {
    return develop_pixel(at - down, at, at + down, is_green);
}

template <class T>
inline const T* mirrored_row(const Picture<T>& raw, int y) {
    return raw.pixels + (y < 0 ? 1 : y < raw.height ? y : raw.height - 2) * raw.row_stride;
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
        const T* row = mirrored_row(raw, y);
        out[0] = row[before];
        std::memcpy(out + 1, row + left, size_t(width) * sizeof(T));
        out[width + 1] = row[after];
    }
}

}  // namespace bw
