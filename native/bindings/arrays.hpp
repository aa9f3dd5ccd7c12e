// What all bindings share: array types, and letting go of the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

namespace nb = nanobind;

namespace bw {

// Contiguous input. nanobind converts an array of another type or layout.
template <class T, nb::ssize_t... Shape>
using In = nb::ndarray<const T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>;

// Contiguous output, made by the caller. Bind it with noconvert(), or a copy would be filled.
template <class T, nb::ssize_t... Shape>
using Out = nb::ndarray<T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>;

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

}  // namespace bw
