#include "kernels/oriented.hpp"

#include "bindings/frame.hpp"

namespace bw {
namespace {

using Corners = In<double, -1, 4, 2>;

void require_sound(const double* values, size_t count) {
    require(count <= 8 * kMaxRows, "more than 100,000,000 boxes in one call: pass them in parts");
    int unsound = 0;
    for (size_t i = 0; i < count; ++i) unsound |= !(std::abs(values[i]) <= kMaxCoordinate);
    require(!unsound, "a corner has a coordinate that is NaN, infinite or beyond 1e15");
}

void overlap(Corners a, Corners b, bool over_smaller, Out<double, -1, -1> out) {
    const size_t rows = a.shape(0), columns = b.shape(0);
    require(out.shape(0) == rows && out.shape(1) == columns, "out must be (len(a), len(b))");
    const ReleaseGilIfLarge released(out.size() / 16);
    require_sound(a.data(), a.size());
    require_sound(b.data(), b.size());
    oriented_overlap(a.data(), rows, b.data(), columns, over_smaller, out.data());
}

void suppress(Corners corners, In<double, -1> scores, Classes classes, Starts offsets,
              double threshold, Out<bool, -1> keep) {
    const size_t count = corners.shape(0);
    require_threshold(threshold);
    require(keep.size() == count, "keep needs one value per box");
    const ReleaseGilIfLarge released(count);
    require_sound(corners.data(), corners.size());
    const auto quads = uninitialised<Quad>(count);
    auto extents = uninitialised<Box>(count);
    for (size_t row = 0; row < count; ++row) {
        quads[row] = quad_of(corners.data() + 8 * row);
        extents[row] = quads[row].extent;
    }
    const LoadedFrame all(std::move(extents), count, scores, classes);
    if (!offsets.is_valid()) return oriented_nms(quads.get(), all.frame, threshold, keep.data());
    require_rising(offsets, count);
    for (size_t i = 1; i < offsets.size(); ++i) {
        const size_t first = offsets(i - 1);
        oriented_nms(quads.get() + first, all.frame.slice(first, offsets(i)), threshold,
                     keep.data() + first);
    }
}

void areas(Corners corners, Out<double, -1> out) {
    require(out.size() == corners.shape(0), "out needs one value per box");
    const ReleaseGilIfLarge released(out.size());
    require_sound(corners.data(), corners.size());
    for (size_t row = 0; row < out.size(); ++row) out(row) = quad_of(corners.data() + 8 * row).area;
}

void rings(Corners corners, Out<double, -1, 4, 2> out) {
    require(out.shape(0) == corners.shape(0), "out needs one ring per box");
    const ReleaseGilIfLarge released(out.shape(0));
    require_sound(corners.data(), corners.size());
    for (size_t row = 0; row < out.shape(0); ++row) {
        Point2 ring[4];
        for (int i = 0; i < 4; ++i) ring[i] = {corners(row, i, 0), corners(row, i, 1)};
        make_convex(ring);
        for (int i = 0; i < 4; ++i) out(row, i, 0) = ring[i].x, out(row, i, 1) = ring[i].y;
    }
}

void rectangles(In<double, -1, 2> points, Starts starts, Out<double, -1, 5> out) {
    require_rising(starts, points.shape(0));
    require(out.shape(0) + 1 == starts.size(), "out needs one row per group");
    const ReleaseGilIfLarge released(points.shape(0));
    require_sound(points.data(), points.size());
    std::vector<Point2> group;
    for (size_t row = 0; row < out.shape(0); ++row) {
        group.clear();
        for (int64_t i = starts(row); i < starts(row + 1); ++i) {
            group.push_back({points(i, 0), points(i, 1)});
        }
        const Rectangle found = smallest_rectangle(group.data(), group.size());
        const double values[5] = {found.x, found.y, found.length, found.width, found.angle};
        std::copy_n(values, 5, out.data() + 5 * row);
    }
}

}  // namespace

void bind_oriented(nb::module_& module) {
    const auto any = nb::arg();
    const auto optional = nb::arg().none();
    const auto exact = nb::arg().noconvert();
    module.def("oriented_overlap", overlap, any, any, any, exact);
    module.def("oriented_nms", suppress, any, any, optional, optional, any, exact);
    module.def("oriented_areas", areas, any, exact);
    module.def("oriented_rings", rings, any, exact);
    module.def("smallest_rectangles", rectangles, any, any, exact);
}

}  // namespace bw
