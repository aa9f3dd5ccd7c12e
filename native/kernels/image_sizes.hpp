// The sizes of plain JPEG and PNG files, from their first bytes. Whatever might turn the image,
// such as EXIF, is left to the format's own reader, and so is every other format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace bw {

// Zeros stand for an image that is not plain.
struct ImageSize {
    int64_t width, height;
};

ImageSize plain_image_size(const uint8_t* header, size_t size);

// The same for files, on several threads. One that cannot be read gets zeros too.
void plain_image_sizes(const std::vector<std::string>& paths, ImageSize* out);

}  // namespace bw
