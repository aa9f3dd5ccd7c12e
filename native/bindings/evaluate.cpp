#include "kernels/evaluate.hpp"

#include "bindings/frame.hpp"
#include "kernels/coco_boxes.hpp"

namespace bw {
namespace {

using Values = In<double, -1>;
using Integers = In<int64_t, -1>;

Side side_of(const Starts& starts, const In<double, -1, 4>& xyxy, const Integers& classes,
             const Values& sizes) {
    require_rising(starts, xyxy.shape(0));
    require(classes.size() == xyxy.shape(0) && sizes.size() == xyxy.shape(0),
            "columns differ in length");
    for (size_t i = 0; i < xyxy.size(); ++i) {
        require(std::abs(xyxy.data()[i]) <= kMaxCoordinate,
                "a box is NaN, infinite or beyond 1e15");
    }
    return {starts.data(), reinterpret_cast<const Box*>(xyxy.data()), classes.data(), sizes.data()};
}

void match_all(Starts truth_starts, In<double, -1, 4> truth_xyxy, Integers truth_classes,
               Values truth_sizes, In<bool, -1> crowd, Starts starts, In<double, -1, 4> xyxy,
               Integers classes, Values sizes, Values scores, Values overlaps, Values thresholds,
               In<double, -1, 2> ranges, Out<int64_t, -1, 4> out) {
    const nb::gil_scoped_release released;
    const Side truths = side_of(truth_starts, truth_xyxy, truth_classes, truth_sizes);
    const Side found = side_of(starts, xyxy, classes, sizes);
    require(truth_starts.size() == starts.size() && crowd.size() == truth_classes.size() &&
                scores.size() == classes.size() && out.shape(0) == classes.size(),
            "columns differ in length");
    require(thresholds.size() > 0 && thresholds.size() * std::max<size_t>(ranges.shape(0), 1) < 64,
            "give 1 to 63 settings");
    size_t pairs = 0;
    for (size_t i = 1; i < starts.size(); ++i) {
        pairs += (starts(i) - starts(i - 1)) * (truth_starts(i) - truth_starts(i - 1));
    }
    require(!overlaps.is_valid() || overlaps.size() == pairs,
            "one overlap for each pair of an image");
    match(truths, crowd.data(), found, load_scores(scores.data(), scores.size()).get(),
          starts.size() - 1, overlaps.is_valid() ? overlaps.data() : nullptr,
          {thresholds.data(), thresholds.size(), ranges.data(), ranges.shape(0)},
          reinterpret_cast<Outcome*>(out.data()));
}

// `precision` is (ranges, thresholds, recalls) and `hits` (caps, ranges, thresholds).
void accumulate_class(In<int64_t, -1, 4> outcomes, Values scores, Integers rows,
                      Integers truth_counts, Values recalls, Integers caps,
                      Out<double, -1, -1, -1> precision, Out<int64_t, -1, -1, -1> hits) {
    const size_t ranges = precision.shape(0), thresholds = precision.shape(1);
    require(scores.size() == outcomes.shape(0) && truth_counts.size() == ranges &&
                caps.size() > 0 && recalls.size() == precision.shape(2) &&
                ranges * thresholds < 64 && thresholds < 64 &&
                hits.size() == caps.size() * ranges * thresholds,
            "the shapes do not fit each other");
    const nb::gil_scoped_release released;
    for (size_t i = 0; i < rows.size(); ++i) {
        require(size_t(rows(i)) < scores.size() && std::isfinite(scores(rows(i))),
                "a row is unsound");
    }
    accumulate(reinterpret_cast<const Outcome*>(outcomes.data()), scores.data(), rows.data(),
               rows.size(), truth_counts.data(), ranges, thresholds, recalls.data(), recalls.size(),
               caps.data(), caps.size(), precision.data(), hits.data());
}

// The members of a BoxList.
nb::tuple read_boxes(In<uint8_t, -1> text, Out<double, -1, 9> table) {
    static_assert(sizeof(BoxRecord) == 9 * sizeof(double));
    BoxList read;
    {
        const ReleaseGilIfLarge released(text.size() / 16);
        read = read_coco_boxes({reinterpret_cast<const char*>(text.data()), text.size()},
                               reinterpret_cast<BoxRecord*>(table.data()), table.shape(0));
    }
    return nb::make_tuple(
        read.records, read.bytes, owned_array<double>(std::move(read.coordinates)),
        owned_array<int64_t>(std::move(read.rings)), owned_array<int64_t>(std::move(read.rles)));
}

}  // namespace

void bind_evaluate(nb::module_& module) {
    module.def("read_coco_boxes", read_boxes, nb::arg(), nb::arg().noconvert());
    const auto any = nb::arg();
    const auto exact = nb::arg().noconvert();
    module.def("match", match_all, any, any, any, any, any, any, any, any, any, any,
               nb::arg().none(), any, any, exact);
    module.def("accumulate", accumulate_class, any, any, any, any, any, any, exact, exact);
}

}  // namespace bw
