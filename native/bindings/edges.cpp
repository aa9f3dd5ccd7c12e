#include "kernels/edges.hpp"

#include "bindings/arrays.hpp"

namespace bw {
namespace {

// A float holds every whole number up to here, so a clamped coordinate stays inside the image.
constexpr size_t kMaxSide = size_t(1) << 24;

// `out` is the offsets, the rises and the slants, each with a row per matrix and a column per edge.
void read_placed_edges(In<float, -1, -1> image, In<float, -1, 4> edges,
                       In<double, -1, 2, 3> matrices, int reach, Out<float, 3, -1, -1> out) {
    const size_t height = image.shape(0), width = image.shape(1);
    const size_t poses = matrices.shape(0), count = edges.shape(0);
    require(std::min(width, height) >= 2 && std::max(width, height) <= kMaxSide,
            "each side of the image must be from 2 to 16,777,216 pixels");
    require(reach >= 1 && reach <= kMaxEdgeReach, "the reach must be from 1 to 8 pixels");
    require(out.shape(1) == poses && out.shape(2) == count,
            "the readings need a row for each matrix and a column for each edge");
    const GreyImage grey = {image.data(), int(width), int(height)};
    const ReleaseGilIfLarge released(poses * count * 16);
    for (size_t pose = 0; pose < poses; ++pose) {
        float* row = out.data() + pose * count;
        read_edges(grey, reinterpret_cast<const Edge*>(edges.data()), count,
                   matrices.data() + 6 * pose, reach,
                   {row, row + poses * count, row + 2 * poses * count});
    }
}

}  // namespace

void bind_edges(nb::module_& module) {
    const auto any = nb::arg();
    module.def("read_edges", read_placed_edges, any, any, any, any, nb::arg().noconvert());
}

}  // namespace bw
