#include "kernels/fitness.hpp"

#include <cstring>

#include "bindings/runs.hpp"

namespace bw {
namespace {

// `out` gets the fields of Fitness, in their order.
template <class T>
void measure(StridedImage<T> image, int white, Out<double, sizeof(Fitness) / sizeof(double)> out) {
    const size_t channels = image.shape(2);
    require(image.shape(0) >= kPatchSide && image.shape(1) >= kPatchSide,
            "an image must be at least 16 pixels wide and high");
    require((channels == 1 || (channels == 3 && image.stride(2) == 1)) &&
                image.stride(1) == int64_t(channels),
            "an image must have 1 or 3 channels, and each row in one piece");
    require(white >= 1 && white <= 65535, "white must be from 1 to 65535");
    const Picture<T> picture = {image.data(), side(image.shape(1)), side(image.shape(0)),
                                int(channels), ptrdiff_t(image.stride(0))};
    const nb::gil_scoped_release released;
    const Fitness fitness = measure_fitness(picture, white);
    std::memcpy(out.data(), &fitness, sizeof fitness);
}

}  // namespace

void bind_fitness(nb::module_& module) {
    const auto exact = nb::arg().noconvert();
    module.def("measure_fitness", measure<uint8_t>, exact, nb::arg(), exact);
    module.def("measure_fitness", measure<uint16_t>, exact, nb::arg(), exact);
}

}  // namespace bw
