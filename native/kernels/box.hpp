// A box and its overlaps. Coordinates are continuous: width is x2 - x1.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>

namespace bw {

// Whole pixels are still exact in a double here, and no area can overflow.
constexpr double kMaxCoordinate = 1e15;

inline void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

// Working memory that, unlike std::vector, is not zeroed first.
template <class T>
std::unique_ptr<T[]> uninitialised(size_t count) {
    return std::unique_ptr<T[]>(new T[count]);
}

// By value, unlike std::min and std::max, so that they compile to one instruction and no branch.
inline double smaller(double a, double b) { return a < b ? a : b; }
inline double larger(double a, double b) { return a > b ? a : b; }

struct Box {
    double x1, y1, x2, y2;

    double width() const { return x2 - x1; }
    double height() const { return y2 - y1; }
    double area() const { return width() * height(); }
    bool has_area() const { return (x2 > x1) & (y2 > y1); }
};

inline double intersection(const Box& a, const Box& b) {
    const double width = smaller(a.x2, b.x2) - larger(a.x1, b.x1);
    const double height = smaller(a.y2, b.y2) - larger(a.y1, b.y1);
    // v + |v| is exactly 2v or 0. Compilers turn a maximum with 0 into a branch.
    return (width + std::abs(width)) * (height + std::abs(height)) * 0.25;
}

inline double iou(const Box& a, const Box& b) {
    const double shared = intersection(a, b);
    return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

inline double intersection_over_smaller(const Box& a, const Box& b) {
    const double shared = intersection(a, b);
    return shared > 0 ? shared / smaller(a.area(), b.area()) : 0;
}

// The middle part of a box. Two boxes can have an IoU over `threshold` only if their cores touch,
// so an index over cores meets far fewer candidates than one over whole boxes.
//
// Why: IoU > t needs an overlap along x of more than t / (1 + t) * (w1 + w2), and likewise along y.
// Trimming t / (1 + t) of its width from each side of each box removes just that much.
class CoreOf {
public:
    // Trims a hair less than it could, so that rounding never separates two cores.
    explicit CoreOf(double threshold) : trim_(threshold / (1 + threshold) * (1 - 1e-6)) {}

    Box operator()(const Box& box) const {
        const double dx = trim_ * box.width(), dy = trim_ * box.height();
        return {box.x1 + dx, box.y1 + dy, box.x2 - dx, box.y2 - dy};
    }

private:
    double trim_;
};

// The columns of one frame's detections, not owned. All values are finite.
struct Frame {
    const Box* boxes;
    const double* scores;
    const int64_t* classes;
    size_t count;

    Frame slice(size_t start, size_t stop) const {
        return {boxes + start, scores + start, classes + start, stop - start};
    }
};

}  // namespace bw
