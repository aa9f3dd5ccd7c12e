// NMS from a detector's three columns to the three that survive, in one call. On a hundred boxes,
// converting arguments and indexing in Python would take twice as long as the suppression.
// Arrays are read and made through NumPy's C interface, which is the quickest way to them.
#include <cstring>

#include "bindings/frame.hpp"
#include "kernels/boxes.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace bw {
namespace {

// The array, if it has this many axes and is contiguous, aligned and in the machine's byte order.
PyArrayObject* plain_array(nb::handle given, int axes) {
    if (!PyArray_CheckExact(given.ptr())) return nullptr;
    auto* array = reinterpret_cast<PyArrayObject*>(given.ptr());
    return PyArray_NDIM(array) == axes && PyArray_ISCARRAY_RO(array) ? array : nullptr;
}

bool is_wide(PyArrayObject* array) { return PyArray_ITEMSIZE(array) == 8; }

bool holds_floats(PyArrayObject* array) {
    return array && (PyArray_TYPE(array) == NPY_FLOAT || PyArray_TYPE(array) == NPY_DOUBLE);
}

bool holds_int64(PyArrayObject* array) {
    return array && PyArray_ISSIGNED(array) && is_wide(array);
}

template <class T>
T* values_of(PyArrayObject* array) {
    return static_cast<T*>(PyArray_DATA(array));
}

struct Kept {
    const uint32_t* rows;
    size_t count;
};

// A new array of the kept rows, each of `kWidth` values.
template <class T, size_t kWidth>
nb::object taken(PyArrayObject* array, Kept kept) {
    const npy_intp shape[2] = {npy_intp(kept.count), kWidth};
    const int axes = PyArray_NDIM(array);
    nb::object result = nb::steal(PyArray_SimpleNew(axes, shape, PyArray_TYPE(array)));
    if (!result.is_valid()) throw nb::python_error();
    const T* from = values_of<T>(array);
    T* to = values_of<T>(reinterpret_cast<PyArrayObject*>(result.ptr()));
    for (size_t i = 0; i < kept.count; ++i) {
        std::memcpy(to + i * kWidth, from + kept.rows[i] * kWidth, kWidth * sizeof(T));
    }
    return result;
}

template <size_t kWidth>
nb::object taken_floats(PyArrayObject* array, Kept kept) {
    return (is_wide(array) ? taken<double, kWidth> : taken<float, kWidth>)(array, kept);
}

// Returns None unless the columns are floats, floats and int64, contiguous and of one length.
nb::object plain_nms(nb::handle xyxy, nb::handle confidence, nb::handle class_id,
                     double threshold) {
    PyArrayObject* boxes = plain_array(xyxy, 2);
    PyArrayObject* scores = plain_array(confidence, 1);
    PyArrayObject* classes = plain_array(class_id, 1);
    if (!holds_floats(boxes) || !holds_floats(scores) || !holds_int64(classes)) return nb::none();
    const size_t count = PyArray_DIM(boxes, 0);
    if (PyArray_DIM(boxes, 1) != 4 || size_t(PyArray_DIM(scores, 0)) != count ||
        size_t(PyArray_DIM(classes, 0)) != count) {
        return nb::none();
    }
    require_threshold(threshold);
    const auto rows = uninitialised<uint32_t>(count);
    Kept kept = {rows.get(), 0};
    {
        const ReleaseGilIfLarge released(count);
        const auto wide_boxes = is_wide(boxes) ? load_boxes(values_of<double>(boxes), count)
                                               : load_boxes(values_of<float>(boxes), count);
        const auto wide_scores = is_wide(scores) ? load_scores(values_of<double>(scores), count)
                                                 : load_scores(values_of<float>(scores), count);
        const auto keep = uninitialised<bool>(count);
        nms({wide_boxes.get(), wide_scores.get(), values_of<int64_t>(classes), count}, threshold,
            keep.get());
        for (uint32_t row = 0; row < count; ++row) {
            rows[kept.count] = row;
            kept.count += keep[row];
        }
    }
    return nb::make_tuple(taken_floats<4>(boxes, kept), taken_floats<1>(scores, kept),
                          taken<int64_t, 1>(classes, kept));
}

}  // namespace

void bind_plain_nms(nb::module_& module) {
    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    module.def("plain_nms", plain_nms);
}

}  // namespace bw
