// Runs to and from NumPy. Shapes and offsets are checked here. The runs themselves are trusted:
// they only come from the kernels, or through boxwright.masks.runs, which keeps the invariants.
#pragma once

#include "bindings/arrays.hpp"
#include "kernels/runs.hpp"

namespace bw {

using Runs = In<int32_t, -1, 3>;
using Crops = In<int32_t, -1, 4>;

inline Masks masks_of(const Runs& runs, const Starts& starts) {
    require_rising(starts, runs.shape(0));
    return {reinterpret_cast<const Run*>(runs.data()), starts.data(), starts.size() - 1};
}

inline int32_t side(size_t pixels) {
    require(pixels <= size_t(kMaxSide), "an image is over the limit of 1,000,000 pixels a side");
    return int32_t(pixels);
}

inline const Crop* crops_of(const Crops& crops, size_t count) {
    require(crops.shape(0) == count, "each mask needs a crop");
    for (size_t i = 0; i < crops.size(); ++i) side(crops.data()[i]);
    return reinterpret_cast<const Crop*>(crops.data());
}

inline nb::tuple as_arrays(MaskBuilder&& built) {
    return nb::make_tuple(owned_array<int32_t>(std::move(built.runs)),
                          owned_array<int64_t>(std::move(built.starts)));
}

// Runs `fill(builder)` without the GIL, and returns its (runs, starts).
template <class Fill>
nb::tuple built(Fill fill) {
    MaskBuilder builder;
    {
        const nb::gil_scoped_release released;
        fill(builder);
    }
    return as_arrays(std::move(builder));
}

}  // namespace bw
