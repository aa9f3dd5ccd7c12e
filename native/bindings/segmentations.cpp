#include "kernels/segmentations.hpp"

#include "bindings/runs.hpp"

namespace bw {
namespace {

using Integers = In<int64_t, -1>;

// Views of Python's items, each an RLE string, an array of counts, or a list of flat rings.
class Segmentations {
public:
    explicit Segmentations(const nb::list& items) : items_(items), shapes(items.size()) {
        for (size_t i = 0; i < shapes.size(); ++i) {
            const nb::handle item = items_[i];
            if (nb::isinstance<nb::bytes>(item)) {
                const auto text = nb::borrow<nb::bytes>(item);
                shapes[i].text = {text.c_str(), text.size()};
            } else if (nb::isinstance<nb::list>(item)) {
                for (const nb::handle ring : nb::borrow<nb::list>(item)) add_ring(ring, shapes[i]);
            } else {
                const Integers& counts = counts_.emplace_back(nb::cast<Integers>(item));
                shapes[i].counts = counts.data(), shapes[i].count = counts.size();
            }
        }
    }

private:
    void add_ring(nb::handle ring, Segmentation& shape) {
        const auto& values = rings_.emplace_back(nb::cast<In<double, -1>>(ring));
        require(values.size() % 2 == 0, "a polygon must be pairs of x, y");
        shape.rings.push_back({values.data(), values.size() / 2});
    }

    // These keep the viewed memory alive.
    nb::tuple items_;
    std::vector<Integers> counts_;
    std::vector<In<double, -1>> rings_;

public:
    std::vector<Segmentation> shapes;
};

std::vector<Crop> whole_images(const In<int64_t, -1, 2>& size_wh) {
    std::vector<Crop> images(size_wh.shape(0));
    for (size_t i = 0; i < images.size(); ++i) {
        require(size_wh(i, 0) > 0 && size_wh(i, 1) > 0, "a mask's height and width must be over 0");
        images[i] = {0, 0, side(size_wh(i, 0)), side(size_wh(i, 1))};
    }
    return images;
}

// Each row of `out` is x, y, width, height and area.
void measure(nb::list items, In<int64_t, -1, 2> size_wh, Out<double, -1, 5> out) {
    const Segmentations given(items);
    const size_t count = given.shapes.size();
    require(size_wh.shape(0) == count && out.shape(0) == count, "one row per mask");
    const nb::gil_scoped_release released;
    std::vector<Extent> extents(count);
    measure_segmentations(given.shapes, whole_images(size_wh).data(), extents.data());
    for (size_t i = 0; i < count; ++i) {
        const Crop& box = extents[i].tight;
        out(i, 0) = box.x, out(i, 1) = box.y, out(i, 2) = box.width, out(i, 3) = box.height;
        out(i, 4) = double(extents[i].area);
    }
}

SegmentedSide side_of(const Segmentations& given, const Integers& classes, const Starts& starts,
                      size_t images) {
    require_rising(starts, given.shapes.size());
    require(classes.size() == given.shapes.size() && starts.size() == images + 1,
            "columns differ in length");
    return {given.shapes.data(), classes.data(), starts.data()};
}

void overlaps(nb::list items, Integers classes, Starts starts, nb::list true_items,
              Integers true_classes, Starts true_starts, In<bool, -1> is_crowd,
              In<int64_t, -1, 2> size_wh, Out<double, -1> out) {
    const Segmentations shapes(items), true_shapes(true_items);
    const size_t images = size_wh.shape(0);
    const SegmentedSide found = side_of(shapes, classes, starts, images);
    const SegmentedSide truths = side_of(true_shapes, true_classes, true_starts, images);
    size_t pairs = 0;
    for (size_t i = 0; i < images; ++i) {
        pairs += (starts(i + 1) - starts(i)) * (true_starts(i + 1) - true_starts(i));
    }
    require(is_crowd.size() == true_classes.size() && out.size() == pairs,
            "one flag for each truth, and one overlap for each pair of an image");
    const nb::gil_scoped_release released;
    segmentation_overlaps(found, truths, is_crowd.data(), whole_images(size_wh).data(), images,
                          out.data());
}

}  // namespace

void bind_segmentations(nb::module_& module) {
    const auto any = nb::arg();
    const auto exact = nb::arg().noconvert();
    module.def("measure_segmentations", measure, any, any, exact);
    module.def("segmentation_overlaps", overlaps, any, any, any, any, any, any, any, any, exact);
}

}  // namespace bw
