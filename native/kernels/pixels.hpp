// The kernels on images.
#pragma once

#include <cstddef>
#include <cstdint>

namespace bw {

constexpr int kNotRaw = -1;

// Interleaved pixels of 1 or 3 channels. Rows may lie apart; `row_stride` counts values. A raw
// Bayer frame has `first_red`, the place of red among its first 2x2 pixels, and is read as RGB.
template <class T>
struct Picture {
    const T* pixels;
    int width, height, channels;
    ptrdiff_t row_stride;
    int first_red = kNotRaw;

    bool is_raw() const { return first_red != kNotRaw; }
};

// How one plane of a network's input is made: offset + the sum of weight[c] * channel c.
struct PlaneRule {
    float weight[3], offset, padding;
};

// Float planes, one after another, and the window in them that the picture is resized into.
struct Planes {
    float* values;
    int width, height, count;
    int left, top, inner_width, inner_height;
    bool antialias, may_use_threads;
};

// Resizes bilinearly, with pixel centres placed as OpenCV places them; pads, scales and
// transposes, all in one pass. With `antialias`, shrinking averages as Pillow's bilinear does.
void prepare_input(const Picture<uint8_t>& picture, const PlaneRule* rules, const Planes& out);
void prepare_input(const Picture<uint16_t>& picture, const PlaneRule* rules, const Planes& out);

// Writes each of `count` grey pixels three times over.
void grey_to_color(const uint8_t* grey, size_t count, uint8_t* color);

// Draws a frame just outside the box x1, y1, x2, y2 on a three-channel image. At the image's edge
// there is no outside, and the frame moves in.
void draw_frame(const int64_t* box, const uint8_t* color, int64_t thickness, int64_t width,
                int64_t height, uint8_t* image);

}  // namespace bw
