// Rows of a camera's buffer, turned into plain pixels in one pass.
#pragma once

#include <cstddef>
#include <cstdint>

namespace bw {

// The bytes that `count` packed values take. Both kinds of "Packed" take as many as 12p.
inline size_t packed_bytes(size_t count, int bits, bool in_pairs) {
    return (count * (in_pairs ? 12 : bits) + 7) / 8;
}

// Unpacks values of 10 or 12 bits. GenICam's "p" formats run on, lowest bit first. Its "Packed"
// ones come `in_pairs`: a byte of each value's high bits, and between those the low bits.
void unpack_row(const uint8_t* packed, size_t count, int bits, bool in_pairs, uint16_t* out);

// Copies `count` pixels of 3 or 4 channels as RGB.
void copy_as_rgb(const uint8_t* pixels, size_t count, int channels, bool is_bgr, uint8_t* out);
void copy_as_rgb(const uint16_t* pixels, size_t count, int channels, bool is_bgr, uint16_t* out);

}  // namespace bw
