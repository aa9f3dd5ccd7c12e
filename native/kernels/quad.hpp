// An oriented box, and the area that two of them share.
//
// A box is the convex hull of its four corners. So they may come in any order, and need not form
// a rectangle: labels drawn by hand and boxes that were stretched do not.
#pragma once

#include <utility>

#include "kernels/box.hpp"
#include "kernels/machine.hpp"

namespace bw {

struct Point2 {
    double x, y;
    Point2 operator-(const Point2& other) const { return {x - other.x, y - other.y}; }
};

// Twice the area of the triangle. It is positive if the way from a over b to c turns clockwise
// in an image, whose y points down.
inline double turn(const Point2& a, const Point2& b, const Point2& c) {
    return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
}

// Rounding errs by less than this share of the upright area in which a sum of areas is taken.
constexpr double kAreaNoise = 2e-15;

// Each edge is a line over its span of x. Its side is 1 along the top, and -1 along the bottom.
struct alignas(32) Quad {
    double left[4], right[4], y_at_left[4], slope[4], side[4];
    Box extent;
    double area;
};

// Puts the corners in clockwise order. One that lies within the others is replaced by a neighbour.
inline void make_convex(Point2 (&p)[4]) {
    const double abc = turn(p[0], p[1], p[2]), abd = turn(p[0], p[1], p[3]);
    const double acd = turn(p[0], p[2], p[3]), bcd = turn(p[1], p[2], p[3]);
    // The hull is the largest of the three rings and the four triangles that the corners can form.
    const double areas[7] = {abc + acd, abd - acd, abd - abc, abc, abd, acd, bcd};
    static constexpr int kOrders[7][4] = {{0, 1, 2, 3}, {0, 1, 3, 2}, {0, 2, 1, 3}, {0, 1, 2, 2},
                                          {0, 1, 3, 3}, {0, 2, 3, 3}, {1, 2, 3, 3}};
    int best = 0;
    for (int i = 1; i < 7; ++i) {
        if (std::abs(areas[i]) > std::abs(areas[best])) best = i;
    }
    const Point2 given[4] = {p[0], p[1], p[2], p[3]};
    for (int i = 0; i < 4; ++i) p[i] = given[kOrders[best][i]];
    if (areas[best] < 0) std::swap(p[1], p[3]);
}

// From x, y of four corners.
inline Quad quad_of(const double* values) {
    Point2 p[4];
    for (int i = 0; i < 4; ++i) p[i] = {values[2 * i], values[2 * i + 1]};
    make_convex(p);
    Quad quad;
    quad.extent = {p[0].x, p[0].y, p[0].x, p[0].y};
    for (int i = 0; i < 4; ++i) {
        const Point2 from = p[i], to = p[(i + 1) % 4], step = to - from;
        const bool is_top = step.x > 0;
        quad.left[i] = smaller(from.x, to.x);
        quad.right[i] = larger(from.x, to.x);
        quad.y_at_left[i] = is_top ? from.y : to.y;
        // An upright edge spans no x and adds nothing, but its slope must not overflow.
        quad.slope[i] = std::abs(step.x) > 1e-100 ? step.y / step.x : 0;
        quad.side[i] = is_top ? 1 : -1;
        quad.extent = {smaller(quad.extent.x1, from.x), smaller(quad.extent.y1, from.y),
                       larger(quad.extent.x2, from.x), larger(quad.extent.y2, from.y)};
    }
    quad.area = (turn(p[0], p[1], p[2]) + turn(p[0], p[2], p[3])) / 2;
    if (quad.area <= kAreaNoise * quad.extent.area()) quad.area = 0;
    return quad;
}

// Along one column, the spans from a to b and from c to d share (|a-d| + |b-c| - |a-c| - |b-d|) / 2.
// So the shared area is a signed sum of the areas between each edge of one box and each edge of
// the other. No polygon is clipped: touching and coinciding edges are not special cases, and
// without a branch the compiler can take four edges at a time.
inline double shared_area(const Quad& a, const Quad& b) {
    double sums[4] = {};
    for (int i = 0; i < 4; ++i) {
        BW_KEEP_LOOP
        for (int j = 0; j < 4; ++j) {
            const double left = larger(a.left[i], b.left[j]);
            const double span = larger(smaller(a.right[i], b.right[j]), left) - left;
            const double first = (a.y_at_left[i] - b.y_at_left[j]) +
                                 (a.slope[i] * (left - a.left[i]) - b.slope[j] * (left - b.left[j]));
            const double last = first + (a.slope[i] - b.slope[j]) * span;
            // Between the edges lies a trapezium, or two triangles if they cross.
            const double gaps = std::abs(first) + std::abs(last), product = first * last;
            const double crossing = (product - std::abs(product)) / (gaps + 1e-300);
            sums[j] += a.side[i] * b.side[j] * span * (gaps + crossing);
        }
    }
    const double shared = -((sums[0] + sums[1]) + (sums[2] + sums[3])) / 4;
    // Boxes that only touch share exactly nothing, and a box within another exactly its own area.
    const double noise = kAreaNoise * smaller(a.extent.width(), b.extent.width()) *
                         (a.extent.height() + b.extent.height());
    const double most = smaller(a.area, b.area);
    const double capped = shared >= most - noise ? most : shared;
    return shared > noise ? capped : 0;
}

}  // namespace bw
