// NMS from a detector's three columns to the three that survive, in one call. On a hundred boxes,
// converting arguments and indexing in Python would take twice as long as the suppression.
#include <cstring>

#include "bindings/frame.hpp"
#include "kernels/boxes.hpp"

namespace bw {
namespace {

// Looked up when the module is loaded, and never released.
nb::handle numpy_empty, dtype_name;

// An array's memory, through the buffer protocol, which is the quickest way to it.
class Buffer {
public:
    explicit Buffer(nb::handle array, int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
        : is_open_(PyObject_GetBuffer(array.ptr(), &view_, flags) == 0) {
        if (!is_open_) PyErr_Clear();
    }
    Buffer(const Buffer&) = delete;
    ~Buffer() {
        if (is_open_) PyBuffer_Release(&view_);
    }

    // Whether it is contiguous and aligned, with this many axes, and one of these struct codes.
    template <class T>
    bool holds(int axes, const char* codes) const {
        return is_open_ && view_.ndim == axes && size_t(view_.itemsize) == sizeof(T) &&
               std::strchr(codes, view_.format[0]);
    }
    bool holds_floats(int axes) const {
        return holds<float>(axes, "f") || holds<double>(axes, "d");
    }
    bool is_wide() const { return view_.itemsize == 8; }
    size_t length(int axis) const { return size_t(view_.shape[axis]); }

    template <class T>
    T* data() const {
        require(is_open_, "an array has no memory to read");
        return static_cast<T*>(view_.buf);
    }

private:
    Py_buffer view_;
    bool is_open_;
};

struct Kept {
    const uint32_t* rows;
    size_t count;
};

// A new array of the kept rows, each of `kWidth` values.
template <class T, size_t kWidth>
nb::object taken(nb::handle array, const Buffer& values, Kept kept) {
    const nb::object type = nb::getattr(array, dtype_name);
    nb::object result = kWidth == 1 ? numpy_empty(kept.count, type)
                                    : numpy_empty(nb::make_tuple(kept.count, kWidth), type);
    const Buffer out(result, PyBUF_WRITABLE);
    const T* from = values.data<T>();
    T* to = out.data<T>();
    for (size_t i = 0; i < kept.count; ++i) {
        std::memcpy(to + i * kWidth, from + kept.rows[i] * kWidth, kWidth * sizeof(T));
    }
    return result;
}

template <size_t kWidth>
nb::object taken_floats(nb::handle array, const Buffer& values, Kept kept) {
    return (values.is_wide() ? taken<double, kWidth> : taken<float, kWidth>)(array, values, kept);
}

// Returns None unless the columns are floats, floats and int64, contiguous and of one length.
nb::object plain_nms(nb::handle xyxy, nb::handle confidence, nb::handle class_id,
                     double threshold) {
    const Buffer boxes(xyxy), scores(confidence), classes(class_id);
    if (!boxes.holds_floats(2) || !scores.holds_floats(1) || !classes.holds<int64_t>(1, "lq")) {
        return nb::none();
    }
    const size_t count = boxes.length(0);
    if (boxes.length(1) != 4 || scores.length(0) != count || classes.length(0) != count) {
        return nb::none();
    }
    require_threshold(threshold);
    const auto rows = uninitialised<uint32_t>(count);
    Kept kept = {rows.get(), 0};
    {
        const ReleaseGilIfLarge released(count);
        const auto wide_boxes = boxes.is_wide() ? load_boxes(boxes.data<double>(), count)
                                                : load_boxes(boxes.data<float>(), count);
        const auto wide_scores = scores.is_wide() ? load_scores(scores.data<double>(), count)
                                                  : load_scores(scores.data<float>(), count);
        const auto keep = uninitialised<bool>(count);
        nms({wide_boxes.get(), wide_scores.get(), classes.data<int64_t>(), count}, threshold,
            keep.get());
        for (uint32_t row = 0; row < count; ++row) {
            rows[kept.count] = row;
            kept.count += keep[row];
        }
    }
    return nb::make_tuple(taken_floats<4>(xyxy, boxes, kept),
                          taken_floats<1>(confidence, scores, kept),
                          taken<int64_t, 1>(class_id, classes, kept));
}

}  // namespace

void bind_plain_nms(nb::module_& module) {
    numpy_empty = nb::getattr(nb::module_::import_("numpy"), "empty").release();
    dtype_name = PyUnicode_InternFromString("dtype");
    module.def("plain_nms", plain_nms);
}

}  // namespace bw
