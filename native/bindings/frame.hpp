// Copies NumPy columns into the checked float64 form that the kernels take.
#pragma once

#include "bindings/arrays.hpp"
#include "kernels/box.hpp"
#include "kernels/machine.hpp"

namespace bw {

// Rows are numbered in 32 bits, with room for an index's several links to each.
constexpr size_t kMaxRows = 100'000'000;

// Copies the values, and says whether each could be a coordinate.
template <class T>
bool copy_coordinates(const T* values, size_t count, double* out) {
    int unsound = 0;
    for (size_t i = 0; i < count; ++i) {
        out[i] = values[i];
        unsound |= !(std::abs(values[i]) <= T(kMaxCoordinate));
    }
    return !unsound;
}

// Boxes that lie side by side are copied in one go, which is several times as quick.
template <class T>
BW_MULTIVERSION bool copy_boxes(const T* values, size_t count, size_t stride, double* out) {
    if (stride == 4) return copy_coordinates(values, 4 * count, out);
    bool is_sound = true;
    for (size_t row = 0; row < count; ++row) {
        is_sound &= copy_coordinates(values + row * stride, 4, out + 4 * row);
    }
    return is_sound;
}

template <class T>
std::unique_ptr<Box[]> load_boxes(const T* values, size_t count, size_t stride = 4) {
    require(count <= kMaxRows, "more than 100,000,000 boxes in one call: pass them in parts");
    auto boxes = uninitialised<Box>(count);
    require(copy_boxes(values, count, stride, reinterpret_cast<double*>(boxes.get())),
            "a box has a coordinate that is NaN, infinite or beyond 1e15");
    return boxes;
}

template <class T>
std::unique_ptr<double[]> load_scores(const T* values, size_t count, size_t stride = 1) {
    auto scores = uninitialised<double>(count);
    int unsound = 0;
    for (size_t row = 0; row < count; ++row) {
        scores[row] = values[row * stride];
        unsound |= !(values[row * stride] - values[row * stride] == 0);
    }
    require(!unsound, "a score is NaN or infinite");
    return scores;
}

// Absent class ids mean one class.
using Classes = In<int64_t, -1>;

class LoadedFrame {
public:
    template <class T>
    LoadedFrame(const In<T, -1, 4>& xyxy, const In<T, -1>& scores, const Classes& classes)
        : LoadedFrame(load_boxes(xyxy.data(), xyxy.shape(0)), xyxy.shape(0), scores, classes) {}

    template <class T>
    LoadedFrame(std::unique_ptr<Box[]> boxes, size_t count, const In<T, -1>& scores,
                const Classes& classes)
        : boxes_(std::move(boxes)), scores_(load_scores(scores.data(), scores.size())) {
        require(scores.size() == count && (!classes.is_valid() || classes.size() == count),
                "boxes, scores and class ids differ in length");
        if (!classes.is_valid()) one_class_ = std::make_unique<int64_t[]>(count);
        frame = {boxes_.get(), scores_.get(), one_class_ ? one_class_.get() : classes.data(),
                 count};
    }

    Frame frame;

private:
    std::unique_ptr<Box[]> boxes_;
    std::unique_ptr<double[]> scores_;
    std::unique_ptr<int64_t[]> one_class_;
};

inline void require_threshold(double threshold) {
    require(threshold >= 0 && threshold <= 1, "the IoU threshold must be from 0 to 1");
}

}  // namespace bw
