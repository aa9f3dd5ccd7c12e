#include "kernels/bayer.hpp"

#include "bindings/picture.hpp"
#include "kernels/image_sizes.hpp"

namespace bw {
namespace {

template <class T>
void colour(StridedImage<T> mosaic, int first_red, Out<T, -1, -1, 3> out) {
    const Picture<T> raw = picture_of<T>(mosaic, first_red);
    require(raw.is_raw() && out.shape(0) == mosaic.shape(0) && out.shape(1) == mosaic.shape(1),
            "a mosaic must have a pattern, and be as large as its output");
    const ReleaseGilIfLarge released(mosaic.size());
    for (int y = 0; y < raw.height; ++y) develop_row(raw, y, &out(y, 0, 0));
}

nb::tuple size_in_header(nb::bytes header) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(header.c_str());
    const ImageSize size = plain_image_size(bytes, header.size());
    return nb::make_tuple(size.width, size.height);
}

void sizes_of_files(nb::list paths, Out<int64_t, -1, 2> out) {
    require(out.shape(0) == paths.size(), "out needs one row per path");
    std::vector<std::string> names;
    names.reserve(paths.size());
    for (const nb::handle path : paths) {
        const auto name = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(path.ptr()));
        if (name.is_valid()) {
            names.emplace_back(name.c_str(), name.size());
        } else {
            PyErr_Clear();  // No file can have this name.
            names.emplace_back();
        }
    }
    const nb::gil_scoped_release released;
    plain_image_sizes(names, reinterpret_cast<ImageSize*>(out.data()));
}

}  // namespace

void bind_images(nb::module_& module) {
    const auto any = nb::arg();
    const auto exact = nb::arg().noconvert();
    module.def("plain_image_size", size_in_header);
    module.def("plain_image_sizes", sizes_of_files, any, exact);
    module.def("demosaic", colour<uint8_t>, exact, any, exact);
    module.def("demosaic", colour<uint16_t>, exact, any, exact);
}

}  // namespace bw
