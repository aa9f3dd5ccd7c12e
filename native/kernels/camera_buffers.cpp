#include "kernels/camera_buffers.hpp"

#include <algorithm>

#include "kernels/machine.hpp"

namespace bw {
namespace {

// Unpacks the fewest values that fill whole bytes: four in 10p, and else two.
template <int kBits, bool kInPairs>
struct Group {
    static constexpr int kValues = kBits == 10 && !kInPairs ? 4 : 2, kBytes = kValues + 1;

    static void unpack(const uint8_t* bytes, uint16_t* out) {
        if constexpr (kInPairs) {
            constexpr int low_bits = kBits - 8, low = (1 << low_bits) - 1;
            out[0] = uint16_t(bytes[0] << low_bits | (bytes[1] & low));
            out[1] = uint16_t(bytes[2] << low_bits | (bytes[1] >> 4 & low));
        } else {
            for (int i = 0; i < kValues; ++i) {
                const int two_bytes = bytes[i] | bytes[i + 1] << 8;
                out[i] = uint16_t(two_bytes >> (i * kBits % 8) & ((1 << kBits) - 1));
            }
        }
    }
};

template <int kBits, bool kInPairs>
void unpack_groups(const uint8_t* packed, size_t count, uint16_t* out) {
    using G = Group<kBits, kInPairs>;
    const size_t groups = count / G::kValues, left_over = count % G::kValues;
    for (size_t i = 0; i < groups; ++i) G::unpack(packed + i * G::kBytes, out + i * G::kValues);
    uint8_t last_bytes[G::kBytes] = {};
    uint16_t last_values[G::kValues];
    std::copy_n(packed + groups * G::kBytes, packed_bytes(left_over, kBits, kInPairs), last_bytes);
    G::unpack(last_bytes, last_values);
    std::copy_n(last_values, left_over, out + groups * G::kValues);
}

template <int kChannels, int kRed, class T>
void copy_channels(const T* pixels, size_t count, T* out) {
    for (size_t i = 0; i < count; ++i) {
        const T* pixel = pixels + kChannels * i;
        const T red = pixel[kRed], green = pixel[1], blue = pixel[2 - kRed];
        out[3 * i] = red;
        out[3 * i + 1] = green;
        out[3 * i + 2] = blue;
    }
}

template <class T>
void copy_any(const T* pixels, size_t count, int channels, bool is_bgr, T* out) {
    if (channels == 3) {
        is_bgr ? copy_channels<3, 2>(pixels, count, out) : copy_channels<3, 0>(pixels, count, out);
    } else {
        is_bgr ? copy_channels<4, 2>(pixels, count, out) : copy_channels<4, 0>(pixels, count, out);
    }
}

}  // namespace

BW_MULTIVERSION void unpack_row(const uint8_t* packed, size_t count, int bits, bool in_pairs,
                                uint16_t* out) {
    if (bits == 10) {
        in_pairs ? unpack_groups<10, true>(packed, count, out)
                 : unpack_groups<10, false>(packed, count, out);
    } else {
        in_pairs ? unpack_groups<12, true>(packed, count, out)
                 : unpack_groups<12, false>(packed, count, out);
    }
}

BW_MULTIVERSION void copy_as_rgb(const uint8_t* pixels, size_t count, int channels, bool is_bgr,
                                 uint8_t* out) {
    copy_any(pixels, count, channels, is_bgr, out);
}

BW_MULTIVERSION void copy_as_rgb(const uint16_t* pixels, size_t count, int channels, bool is_bgr,
                                 uint16_t* out) {
    copy_any(pixels, count, channels, is_bgr, out);
}

}  // namespace bw
