// From a NumPy image to the checked `Picture` that the kernels take.
#pragma once

#include "bindings/runs.hpp"
#include "kernels/pixels.hpp"

namespace bw {

template <class T>
Picture<T> picture_of(const StridedImage<T>& image, int first_red) {
    const size_t channels = image.shape(2);
    require(image.size() > 0 && (channels == 1 || (channels == 3 && image.stride(2) == 1)) &&
                (image.shape(1) == 1 || image.stride(1) == int64_t(channels)),
            "an image must have 1 or 3 channels, and each row in one piece");
    if (first_red != kNotRaw) {
        require(first_red >= 0 && first_red < 4, "the first red pixel must lie in the first 2x2");
        require(channels == 1 && image.shape(0) >= 2 && image.shape(1) >= 2,
                "a mosaic must have one channel, and at least 2x2 pixels");
    }
    return {image.data(),  side(image.shape(1)),       side(image.shape(0)),
            int(channels), ptrdiff_t(image.stride(0)), first_red};
}

}  // namespace bw
