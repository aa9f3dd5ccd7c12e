#include "kernels/quality.hpp"

#include <cmath>
#include <cstring>

#include "bindings/picture.hpp"

namespace bw {
namespace {

template <class T>
Picture<T> checked_picture(const StridedImage<T>& image, int first_red, int white) {
    require(image.shape(0) >= kPatchSide && image.shape(1) >= kPatchSide,
            "an image must be at least 16 pixels wide and high");
    require(white >= 1 && white <= 65535, "white must be from 1 to 65535");
    return picture_of<T>(image, first_red);
}

// `out` gets the fields of Quality, in their order.
template <class T>
void measure(StridedImage<T> image, int first_red, int white, int most_patches,
             Out<double, sizeof(Quality) / sizeof(double)> out) {
    const Picture<T> picture = checked_picture<T>(image, first_red, white);
    const nb::gil_scoped_release released;
    const Quality quality = measure_quality(picture, white, most_patches);
    std::memcpy(out.data(), &quality, sizeof quality);
}

template <class T>
void spots(StridedImage<T> image, int first_red, int white, In<double, 2, 3> matrix,
           Out<float, kSpotValues, -1, -1> out) {
    const Picture<T> picture = checked_picture<T>(image, first_red, white);
    for (int i = 0; i < 6; ++i) {
        require(std::abs(matrix.data()[i]) < 1e12, "the matrix must be finite");
    }
    const int rows = side(out.shape(1)), columns = side(out.shape(2));
    const nb::gil_scoped_release released;
    read_spots(picture, white, matrix.data(), rows, columns, out.data());
}

// Returns the shift down and across.
nb::tuple align(In<uint8_t, kPlanes, -1, -1> thumbnail, In<float, -1, -1> usual, int reach,
                Out<float, kPlanes, -1, -1> cells) {
    const size_t rows = usual.shape(0), columns = usual.shape(1);
    require(std::min(rows, columns) >= 1 && std::max(rows, columns) <= 1000,
            "there must be from 1 to 1,000 cells each way");
    require(thumbnail.shape(1) == kSpotsPerCell * rows && cells.shape(1) == rows &&
                thumbnail.shape(2) == kSpotsPerCell * columns && cells.shape(2) == columns,
            "the thumbnail must have three by three spots for each cell");
    require(reach >= 0 && reach <= 100, "the reach must be from 0 to 100 spots");
    const Shift shift =
        align_cells(thumbnail.data(), usual.data(), int(rows), int(columns), reach, cells.data());
    return nb::make_tuple(shift.down, shift.across);
}

}  // namespace

void bind_quality(nb::module_& module) {
    const auto any = nb::arg();
    const auto exact = nb::arg().noconvert();
    module.def("measure_quality", measure<uint8_t>, exact, any, any, any, exact);
    module.def("measure_quality", measure<uint16_t>, exact, any, any, any, exact);
    module.def("read_spots", spots<uint8_t>, exact, any, any, any, exact);
    module.def("read_spots", spots<uint16_t>, exact, any, any, any, exact);
    module.def("align_cells", align, any, any, any, exact);
}

}  // namespace bw
