// The loops of image decoding that NumPy cannot do, because each byte depends on the one before.
// Their input comes from users' files, so they trust none of it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace bw {

// Undoes PNG's row filters. Each row of `filtered` is a filter number and then `row_bytes` bytes,
// which is at least `pixel_bytes`. False if a filter number is unknown.
bool unfilter_png(const uint8_t* filtered, size_t rows, size_t row_bytes, size_t pixel_bytes,
                  uint8_t* out);

// Each expands one strip of a TIFF file and returns the number of bytes written.
// They return `damaged` if the data breaks the format's rules or holds more than `capacity` bytes.
constexpr int64_t damaged = -1;
int64_t expand_lzw(const uint8_t* packed, size_t size, uint8_t* out, size_t capacity);
int64_t expand_packbits(const uint8_t* packed, size_t size, uint8_t* out, size_t capacity);

// Bilinear RGB from a Bayer mosaic of at least 2x2, whose first red pixel is in row `red_row` and
// column `red_column`. Beyond the border the mosaic is mirrored, which keeps its pattern.
template <class T>
void demosaic(const T* mosaic, size_t height, size_t width, size_t red_row, size_t red_column,
              T* out);

}  // namespace bw
