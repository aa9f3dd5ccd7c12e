#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "kernels/images.hpp"

namespace bw {
namespace {

enum Filter : uint8_t { none, sub, up, average, paeth };

// Whichever neighbour is nearest to left + above - corner. Ties go to left, then to above.
inline int paeth_guess(int left, int above, int corner) {
    const int to_left = std::abs(above - corner);
    const int to_above = std::abs(left - corner);
    const int to_corner = std::abs(left + above - 2 * corner);
    // Masks instead of branches: on a noisy image, a branch here is mispredicted half of the time.
    const int corner_wins = -int(to_corner < to_above);
    const int upper = (corner & corner_wins) | (above & ~corner_wins);
    const int upper_wins = -int(std::min(to_above, to_corner) < to_left);
    return (upper & upper_wins) | (left & ~upper_wins);
}

// Adds guess(left, above, corner) to each byte. A fixed pixel size keeps neighbours in registers.
template <size_t PixelBytes, class Guess>
void add_guesses(const uint8_t* in, const uint8_t* above, size_t size, uint8_t* out, Guess guess) {
    int left[PixelBytes] = {};
    int corner[PixelBytes] = {};
    for (size_t at = 0; at + PixelBytes <= size; at += PixelBytes) {
        for (size_t i = 0; i < PixelBytes; ++i) {
            const int upper = above[at + i];
            left[i] = uint8_t(in[at + i] + guess(left[i], upper, corner[i]));
            corner[i] = upper;
            out[at + i] = uint8_t(left[i]);
        }
    }
}

template <size_t PixelBytes>
bool unfilter(const uint8_t* filtered, size_t rows, size_t size, uint8_t* out) {
    const std::vector<uint8_t> zeros(size);
    const uint8_t* above = zeros.data();
    for (size_t row = 0; row < rows; ++row) {
        const uint8_t* in = filtered + 1;
        switch (filtered[0]) {
            case none:
                std::memcpy(out, in, size);
                break;
            case sub:
                add_guesses<PixelBytes>(in, above, size, out,
                                        [](int left, int, int) { return left; });
                break;
            case up:
                for (size_t i = 0; i < size; ++i) out[i] = uint8_t(in[i] + above[i]);
                break;
            case average:
                add_guesses<PixelBytes>(in, above, size, out,
                                        [](int left, int upper, int) { return (left + upper) / 2; });
                break;
            case paeth:
                add_guesses<PixelBytes>(in, above, size, out, [](int left, int upper, int corner) {
                    return paeth_guess(left, upper, corner);
                });
                break;
            default:
                return false;
        }
        above = out;
        out += size;
        filtered += size + 1;
    }
    return true;
}

}  // namespace

bool unfilter_png(const uint8_t* filtered, size_t rows, size_t row_bytes, size_t pixel_bytes,
                  uint8_t* out) {
    switch (pixel_bytes) {
        case 1: return unfilter<1>(filtered, rows, row_bytes, out);
        case 2: return unfilter<2>(filtered, rows, row_bytes, out);
        case 3: return unfilter<3>(filtered, rows, row_bytes, out);
        case 4: return unfilter<4>(filtered, rows, row_bytes, out);
        case 6: return unfilter<6>(filtered, rows, row_bytes, out);
        case 8: return unfilter<8>(filtered, rows, row_bytes, out);
        default: return false;
    }
}

}  // namespace bw
