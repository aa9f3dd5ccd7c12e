#include "kernels/boxes.hpp"
#include "kernels/fuse.hpp"

#include "bindings/frame.hpp"

namespace bw {
namespace {

template <class T>
void nms_columns(In<T, -1, 4> xyxy, In<T, -1> scores, Classes classes, Starts offsets,
                 double threshold, Out<bool, -1> keep) {
    require_threshold(threshold);
    require(keep.size() == xyxy.shape(0), "keep needs one value per box");
    const ReleaseGilIfLarge released(keep.size());
    const LoadedFrame all(xyxy, scores, classes);
    if (!offsets.is_valid()) return nms(all.frame, threshold, keep.data());
    require_rising(offsets, keep.size());
    for (size_t i = 1; i < offsets.size(); ++i) {
        nms(all.frame.slice(offsets(i - 1), offsets(i)), threshold, keep.data() + offsets(i - 1));
    }
}

template <class T>
void nms_rows(In<T, -1, -1> rows, double threshold, Out<bool, -1> keep) {
    const size_t count = rows.shape(0), width = rows.shape(1);
    require_threshold(threshold);
    require((width == 5 || width == 6) && keep.size() == count, "rows must be (n, 5) or (n, 6)");
    if (count == 0) return;
    const ReleaseGilIfLarge released(count);
    const auto boxes = load_boxes(rows.data(), count, width);
    const auto scores = load_scores(rows.data() + 4, count, width);
    const auto classes = uninitialised<int64_t>(count);
    for (size_t row = 0; row < count; ++row) {
        const T id = width == 6 ? rows(row, 5) : 0;
        require(std::abs(id) < T(kMaxCoordinate) && T(classes[row] = int64_t(id)) == id,
                "a class id is not a whole number: columns are x1, y1, x2, y2, score, class");
    }
    nms({boxes.get(), scores.get(), classes.get(), count}, threshold, keep.data());
}

void soft_nms_columns(In<double, -1, 4> xyxy, In<double, -1> scores, Classes classes, double sigma,
                      double min_score, Out<double, -1> out) {
    require(sigma > 0, "sigma must be over 0");
    require(min_score >= 0, "min_confidence must be 0 or more");
    require(out.size() == xyxy.shape(0), "out needs one value per box");
    const ReleaseGilIfLarge released(out.size());
    soft_nms(LoadedFrame(xyxy, scores, classes).frame, sigma, min_score, out.data());
}

void box_overlap(In<double, -1, 4> a, In<double, -1, 4> b, bool over_smaller,
                 Out<double, -1, -1> out) {
    const size_t rows = a.shape(0), columns = b.shape(0);
    require(out.shape(0) == rows && out.shape(1) == columns, "out must be (len(a), len(b))");
    const ReleaseGilIfLarge released(out.size() / 16);
    overlap_matrix(load_boxes(a.data(), rows).get(), rows, load_boxes(b.data(), columns).get(),
                   columns, over_smaller, out.data());
}

// One row for each pair: its row in a, its row in b, and its IoU.
nb::object box_pairs(In<double, -1, 4> a, In<double, -1, 4> b, double least) {
    require(least > 0 && least <= 1, "the least IoU must be over 0, and at most 1");
    const size_t rows = a.shape(0), columns = b.shape(0);
    std::vector<Pair> pairs;
    {
        const ReleaseGilIfLarge released(rows + columns);
        pairs = close_pairs(load_boxes(a.data(), rows).get(), rows,
                            load_boxes(b.data(), columns).get(), columns, least);
    }
    return owned_array<double>(std::move(pairs));
}

void link_groups(In<double, -1, 4> xyxy, Classes classes, double gap, Out<int64_t, -1> leader) {
    const size_t count = xyxy.shape(0);
    require(gap >= 0, "gap must be 0 or more pixels");
    require(classes.size() == count && leader.size() == count, "one class and one leader per box");
    const ReleaseGilIfLarge released(count);
    link_boxes(load_boxes(xyxy.data(), count).get(), classes.data(), count, gap, leader.data());
}

// The mean box of each group, and its first row.
nb::tuple fused_groups(In<double, -1, 4> xyxy, In<double, -1> scores, Classes classes,
                       double threshold, Out<int64_t, -1> group) {
    require_threshold(threshold);
    require(group.size() == xyxy.shape(0), "one group per box");
    Fused fused;
    {
        const ReleaseGilIfLarge released(group.size());
        fused = fuse_boxes(LoadedFrame(xyxy, scores, classes).frame, threshold, group.data());
    }
    return nb::make_tuple(owned_array<double>(std::move(fused.means)),
                          owned_array<int64_t>(std::move(fused.first_rows)));
}

void merged_groups(In<double, -1, 4> xyxy, In<double, -1> scores, Classes classes, double threshold,
                   bool over_smaller, Out<int64_t, -1> group) {
    require_threshold(threshold);
    require(group.size() == xyxy.shape(0), "one group per box");
    const ReleaseGilIfLarge released(group.size());
    merge_boxes(LoadedFrame(xyxy, scores, classes).frame, threshold, over_smaller, group.data());
}

}  // namespace

void bind_boxes(nb::module_& module) {
    const auto any = nb::arg();
    const auto optional = nb::arg().none();
    const auto exact = nb::arg().noconvert();
    // Only the float64 forms convert their input, so nothing is ever rounded to float32.
    module.def("nms", nms_columns<float>, exact, exact, optional, optional, any, exact);
    module.def("nms", nms_columns<double>, any, any, optional, optional, any, exact);
    module.def("nms_rows", nms_rows<float>, exact, any, exact);
    module.def("nms_rows", nms_rows<double>, any, any, exact);
    module.def("soft_nms", soft_nms_columns, any, any, optional, any, any, exact);
    module.def("link_boxes", link_groups, any, any, any, exact);
    module.def("fuse_boxes", fused_groups, any, any, optional, any, exact);
    module.def("merge_boxes", merged_groups, any, any, optional, any, any, exact);
    module.def("close_pairs", box_pairs);
    module.def("box_overlap", box_overlap, any, any, any, exact);
}

}  // namespace bw
