#include "kernels/camera_buffers.hpp"

#include "bindings/arrays.hpp"

namespace bw {
namespace {

void unpack(In<uint8_t, -1, -1> packed, int bits, bool in_pairs, Out<uint16_t, -1, -1> out) {
    require(bits == 10 || bits == 12, "packed values must have 10 or 12 bits");
    const size_t rows = out.shape(0), count = out.shape(1), length = packed.shape(1);
    require(packed.shape(0) == rows && length >= packed_bytes(count, bits, in_pairs),
            "each row of values needs a row of bytes that holds them");
    const ReleaseGilIfLarge released(out.size());
    for (size_t y = 0; y < rows; ++y) {
        unpack_row(packed.data() + y * length, count, bits, in_pairs, out.data() + y * count);
    }
}

template <class T>
void as_rgb(In<T, -1, -1, -1> image, bool is_bgr, Out<T, -1, -1, 3> out) {
    const size_t channels = image.shape(2);
    require(channels == 3 || channels == 4, "a colour image must have 3 or 4 channels");
    require(image.shape(0) == out.shape(0) && image.shape(1) == out.shape(1),
            "both images must have one size");
    const ReleaseGilIfLarge released(out.size());
    copy_as_rgb(image.data(), out.size() / 3, int(channels), is_bgr, out.data());
}

}  // namespace

void bind_camera_buffers(nb::module_& module) {
    const auto any = nb::arg();
    const auto exact = nb::arg().noconvert();
    module.def("unpack", unpack, any, any, any, exact);
    module.def("copy_as_rgb", as_rgb<uint8_t>, exact, any, exact);
    module.def("copy_as_rgb", as_rgb<uint16_t>, exact, any, exact);
}

}  // namespace bw
