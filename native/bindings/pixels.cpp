#include "kernels/pixels.hpp"

#include "bindings/picture.hpp"

namespace bw {
namespace {

// `rules` has a row per plane: three weights, the offset and the padding.
template <class T>
void prepare(StridedImage<T> image, int first_red, In<float, -1, 5> rules, size_t left, size_t top,
             size_t width, size_t height, bool antialias, bool may_use_threads,
             Out<float, -1, -1, -1> out) {
    const Picture<T> picture = picture_of<T>(image, first_red);
    const Planes planes = {out.data(), side(out.shape(2)), side(out.shape(1)), side(out.shape(0)),
                           side(left), side(top),          side(width),        side(height),
                           antialias,  may_use_threads};
    require(rules.shape(0) == out.shape(0) && width > 0 && left + width <= out.shape(2) &&
                height > 0 && top + height <= out.shape(1),
            "the window must lie in the planes, and each plane needs a rule");
    const nb::gil_scoped_release released;
    prepare_input(picture, reinterpret_cast<const PlaneRule*>(rules.data()), planes);
}

void fill_from_grey(In<uint8_t, -1, -1> grey, Out<uint8_t, -1, -1, 3> image) {
    require(grey.shape(0) == image.shape(0) && grey.shape(1) == image.shape(1),
            "both images must have one size");
    grey_to_color(grey.data(), grey.size(), image.data());
}

void draw_frames(In<int64_t, -1, 4> boxes, In<uint8_t, -1, 3> colors, size_t thickness,
                 Out<uint8_t, -1, -1, 3> image) {
    require(colors.shape(0) == boxes.shape(0), "each box needs a colour");
    const ReleaseGilIfLarge released(boxes.size() * 16);
    for (size_t i = 0; i < boxes.shape(0); ++i) {
        draw_frame(&boxes(i, 0), &colors(i, 0), side(thickness), image.shape(1), image.shape(0),
                   image.data());
    }
}

}  // namespace

void bind_pixels(nb::module_& module) {
    const auto any = nb::arg();
    const auto exact = nb::arg().noconvert();
    module.def("prepare_input", prepare<uint8_t>, exact, any, any, any, any, any, any, any, any,
               exact);
    module.def("prepare_input", prepare<uint16_t>, exact, any, any, any, any, any, any, any, any,
               exact);
    module.def("fill_from_grey", fill_from_grey, any, exact);
    module.def("draw_frames", draw_frames, any, any, any, exact);
}

}  // namespace bw
