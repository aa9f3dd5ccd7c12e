#include "kernels/bayer.hpp"

#include "kernels/machine.hpp"

namespace bw {
namespace {

// A row is developed in pieces of this even length, which stay in the nearest cache.
constexpr int kPiece = 512;

template <class T>
void develop_in_pieces(const Picture<T>& raw, int y, T* out) {
    constexpr int down = kPiece + 2;
    T window[3 * down], is_green[kPiece], own[kPiece], green[kPiece], other[kPiece];
    const int green_column = is_green_at(raw, 0, y) ? 0 : 1;
    for (int x = 0; x < kPiece; ++x) is_green[x] = (x & 1) == green_column;
    const bool has_red = row_has_red(raw, y);
    const T *red = has_red ? own : other, *blue = has_red ? other : own;
    for (int left = 0; left < raw.width; left += kPiece) {
        const int count = std::min(kPiece, raw.width - left);
        copy_with_margin(raw, left, y, count, 1, window, down);
        for (int x = 0; x < count; ++x) {
            const Developed<T> pixel = develop_pixel(window + down + 1 + x, down, is_green[x] != 0);
            own[x] = pixel.own;
            green[x] = pixel.green;
            other[x] = pixel.other;
        }
        for (int x = 0; x < count; ++x) {
            out[3 * x] = red[x];
            out[3 * x + 1] = green[x];
            out[3 * x + 2] = blue[x];
        }
        out += 3 * count;
    }
}

}  // namespace

BW_MULTIVERSION void develop_row(const Picture<uint8_t>& raw, int y, uint8_t* out) {
    develop_in_pieces(raw, y, out);
}

BW_MULTIVERSION void develop_row(const Picture<uint16_t>& raw, int y, uint16_t* out) {
    develop_in_pieces(raw, y, out);
}

}  // namespace bw
