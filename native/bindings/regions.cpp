#include "kernels/regions.hpp"

#include "bindings/runs.hpp"

namespace bw {
namespace {

template <class Pixel>
Map<Pixel> map_of(const In<Pixel, -1, -1>& pixels) {
    require(pixels.size() > 0, "the map has no pixels");
    return {pixels.data(), side(pixels.shape(1)), side(pixels.shape(0))};
}

// Returns ((runs, starts), peaks).
template <class Score>
nb::tuple regions_over(In<Score, -1, -1> scores, double level, double slack) {
    require(std::abs(level) <= 1 && slack >= 0 && slack <= 1, "the level must be from 0 to 1");
    const Map<Score> map = map_of<Score>(scores);
    std::vector<double> peaks;
    const nb::tuple masks =
        built([&](MaskBuilder& out) { peaks = add_regions_over(map, level, slack, out); });
    return nb::make_tuple(masks, owned_array<double>(std::move(peaks)));
}

// Returns ((runs, starts), labels).
template <class Label>
nb::tuple labelled_regions(In<Label, -1, -1> pixels, int64_t background) {
    const Map<Label> map = map_of<Label>(pixels);
    std::vector<int64_t> labels;
    const nb::tuple masks =
        built([&](MaskBuilder& out) { labels = add_labelled_regions(map, background, out); });
    return nb::make_tuple(masks, owned_array<int64_t>(std::move(labels)));
}

}  // namespace

void bind_regions(nb::module_& module) {
    const auto any = nb::arg();
    const auto exact = nb::arg().noconvert();
    module.def("regions_over", regions_over<float>, exact, any, any);
    module.def("regions_over", regions_over<double>, exact, any, any);
    module.def("labelled_regions", labelled_regions<uint8_t>, exact, any);
    module.def("labelled_regions", labelled_regions<int32_t>, exact, any);
    module.def("labelled_regions", labelled_regions<int64_t>, exact, any);
}

}  // namespace bw
