// What all bindings share: array types, and letting go of the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "bindings/aligned.hpp"
#include "kernels/box.hpp"

namespace nb = nanobind;

namespace bw {

// Contiguous input. nanobind converts an array of another type or layout.
template <class T, nb::ssize_t... Shape>
using In = Aligned<nb::ndarray<const T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>>;

// An image of rows, columns and channels, with any strides.
template <class T>
using StridedImage = Aligned<nb::ndarray<const T, nb::ndim<3>, nb::device::cpu>>;

// Contiguous output, made by the caller. Bind it with noconvert(), or a copy would be filled.
template <class T, nb::ssize_t... Shape>
using Out = nb::ndarray<T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>;

// Range i is from starts[i] to starts[i + 1].
using Starts = In<int64_t, -1>;

inline void require_rising(const Starts& starts, size_t limit) {
    const int64_t* first = starts.data();
    require(starts.size() > 0 && first[0] >= 0 && std::is_sorted(first, first + starts.size()) &&
                size_t(first[starts.size() - 1]) <= limit,
            "offsets must rise, and stay within their rows");
}

// Hands a vector to NumPy without a copy. An item of several values becomes a row.
template <class Value, class Item>
nb::object owned_array(std::vector<Item>&& items) {
    if (items.capacity() > items.size() + items.size() / 4 || items.empty()) items.shrink_to_fit();
    items.reserve(1);  // NumPy wants an address even for no items.
    auto* kept = new std::vector<Item>(std::move(items));
    const nb::capsule owner(kept,
                            [](void* p) noexcept { delete static_cast<std::vector<Item>*>(p); });
    const size_t shape[2] = {kept->size(), sizeof(Item) / sizeof(Value)};
    return nb::cast(
        nb::ndarray<nb::numpy, Value>(kept->data(), shape[1] > 1 ? 2 : 1, shape, owner));
}

// Lets other threads run while there is enough work to pay for the hand-over.
class ReleaseGilIfLarge {
public:
    explicit ReleaseGilIfLarge(size_t work) {
        if (work >= 2048) release_.emplace();
    }

private:
    std::optional<nb::gil_scoped_release> release_;
};

void bind_boxes(nb::module_& module);
void bind_camera_buffers(nb::module_& module);
void bind_edges(nb::module_& module);
void bind_evaluate(nb::module_& module);
void bind_quality(nb::module_& module);
void bind_images(nb::module_& module);
void bind_masks(nb::module_& module);
void bind_oriented(nb::module_& module);
void bind_pixels(nb::module_& module);
void bind_plain_nms(nb::module_& module);
void bind_segmentations(nb::module_& module);
void bind_regions(nb::module_& module);
void bind_widths(nb::module_& module);

}  // namespace bw
