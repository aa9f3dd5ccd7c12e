#include "kernels/bayer.hpp"

#include "kernels/machine.hpp"

namespace bw {
namespace {

// A row is developed in pieces of this even length, which stay in the nearest cache.
constexpr int kPiece = 512;

template <class T>
void develop_at_border(const Picture<T>& raw, int x, int y, T* out) {
    T window[9];
    copy_with_margin(raw, x, y, 1, 1, window, 3);
    const Developed<T> pixel = develop_pixel(window + 4, 3, is_green_at(raw, x, y));
    const int red = row_has_red(raw, y) ? 0 : 2;
    out[red] = pixel.own;
    out[1] = pixel.green;
    out[2 - red] = pixel.other;
}

template <class T>
void develop_in_pieces(const Picture<T>& raw, int y, T* out) {
    T is_green[kPiece], own[kPiece], green[kPiece], other[kPiece];
    const T even = is_green_at(raw, 1, y), odd = !even;
    for (int x = 0; x < kPiece; x += 2) is_green[x] = even, is_green[x + 1] = odd;
    const T *above = mirrored_row(raw, y - 1), *row = mirrored_row(raw, y);
    const T* below = mirrored_row(raw, y + 1);
    const bool has_red = row_has_red(raw, y);
    const T *red = has_red ? own : other, *blue = has_red ? other : own;
    const int last = raw.width - 1;
    for (int left = 1; left < last; left += kPiece) {
        const int count = std::min(kPiece, last - left);
        for (int x = 0; x < count; ++x) {
            const ptrdiff_t at = ptrdiff_t(left) + x;
            const auto pixel = develop_pixel(above + at, row + at, below + at, is_green[x] != 0);
            own[x] = pixel.own;
            green[x] = pixel.green;
            other[x] = pixel.other;
        }
        T* piece = out + ptrdiff_t(3) * left;
        for (int x = 0; x < count; ++x) {
            piece[3 * x] = red[x];
            piece[3 * x + 1] = green[x];
            piece[3 * x + 2] = blue[x];
        }
    }
    develop_at_border(raw, 0, y, out);
    develop_at_border(raw, last, y, out + ptrdiff_t(3) * last);
}

}  // namespace

BW_MULTIVERSION void develop_row(const Picture<uint8_t>& raw, int y, uint8_t* out) {
    develop_in_pieces(raw, y, out);
}

BW_MULTIVERSION void develop_row(const Picture<uint16_t>& raw, int y, uint16_t* out) {
    develop_in_pieces(raw, y, out);
}

}  // namespace bw
