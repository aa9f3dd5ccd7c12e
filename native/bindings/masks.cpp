#include "kernels/masks.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <future>

#include "bindings/frame.hpp"
#include "bindings/runs.hpp"

namespace bw {
namespace {

// Pixels. Encoding waits on memory, and two threads keep twice as many reads in flight.
constexpr size_t kWorthAThread = 4'000'000;

// Any strides. Each crop's pixels are read at its own place, or at 0, 0 if `at_origin`.
nb::tuple encode(nb::ndarray<const uint8_t, nb::ndim<3>, nb::device::cpu> stack, Crops crops,
                 bool at_origin) {
    const Crop* crop = crops_of(crops, stack.shape(0));
    const auto encode_range = [&](size_t first, size_t end, MaskBuilder& out) {
        for (size_t i = first; i < end; ++i) {
            const int64_t x = at_origin ? 0 : crop[i].x, y = at_origin ? 0 : crop[i].y;
            require(size_t(x + crop[i].width) <= stack.shape(2) &&
                        size_t(y + crop[i].height) <= stack.shape(1),
                    "a crop lies outside its mask");
            const int64_t corner =
                int64_t(i) * stack.stride(0) + y * stack.stride(1) + x * stack.stride(2);
            encode_dense({stack.data() + corner, stack.stride(1), stack.stride(2)}, crop[i], out);
        }
    };
    return built([&](MaskBuilder& out) {
        const size_t count = stack.shape(0);
        size_t columns = 0, pixels = 0;
        for (size_t i = 0; i < count; ++i) {
            columns += crop[i].width;
            pixels += size_t(crop[i].width) * crop[i].height;
        }
        // Most masks have about one run in each column.
        out.runs.reserve(std::min<size_t>(columns + columns / 8, 1 << 22));
        if (count < 2 || pixels < kWorthAThread) return encode_range(0, count, out);
        MaskBuilder rest;
        auto later = std::async(std::launch::async, [&] { encode_range(count / 2, count, rest); });
        encode_range(0, count / 2, out);
        later.get();
        out.append(rest);
    });
}

void decode(Runs runs, Starts starts, int32_t x, int32_t y, Out<bool, -1, -1, -1> out) {
    const Masks masks = masks_of(runs, starts);
    require(out.shape(0) == masks.count, "out needs one plane per mask");
    const ReleaseGilIfLarge released(out.size() / 64);
    const Crop window = {x, y, side(out.shape(2)), side(out.shape(1))};
    for (size_t i = 0; i < masks.count; ++i) {
        decode_dense(masks[i], window, out.data() + i * out.shape(1) * out.shape(2));
    }
}

void blend_all(Runs runs, Starts starts, In<uint8_t, -1, 3> colors, int alpha,
               Out<uint8_t, -1, -1, 3> image) {
    const Masks masks = masks_of(runs, starts);
    require(colors.shape(0) == masks.count, "each mask needs a colour");
    require(alpha >= 0 && alpha <= 256, "opacity must be from 0 to 1");
    const ReleaseGilIfLarge released(runs.shape(0));
    for (size_t i = 0; i < masks.count; ++i) {
        blend(masks[i], &colors(i, 0), alpha, side(image.shape(1)), side(image.shape(0)),
              image.data());
    }
}

// Each item is a compressed string as bytes, or an array of counts.
nb::tuple from_counts(nb::list items, Crops crops) {
    const Crop* crop = crops_of(crops, items.size());
    MaskBuilder out;
    for (size_t i = 0; i < items.size(); ++i) {
        require(crop[i].width > 0 && crop[i].height > 0,
                "a mask's height and width must be over 0");
        if (nb::isinstance<nb::bytes>(items[i])) {
            const auto text = nb::cast<nb::bytes>(items[i]);
            const ReleaseGilIfLarge released(text.size() / 16);
            const auto counts = parse_counts({text.c_str(), text.size()});
            add_counts(counts.data(), counts.size(), crop[i], out);
        } else {
            const auto counts = nb::cast<In<int64_t, -1>>(items[i]);
            const ReleaseGilIfLarge released(counts.size() / 16);
            add_counts(counts.data(), counts.size(), crop[i], out);
        }
    }
    return as_arrays(std::move(out));
}

nb::list to_counts(Runs runs, Starts starts, size_t height, size_t width, bool compressed) {
    const Masks masks = masks_of(runs, starts);
    nb::list items;
    for (size_t i = 0; i < masks.count; ++i) {
        const auto counts = counts_of(masks[i], side(width), side(height));
        items.append(compressed ? nb::cast(spell_counts(counts)) : nb::cast(counts));
    }
    return items;
}

// One mask per part. A part is rings `parts[i]` to `parts[i + 1]`, and a ring is points likewise.
nb::tuple fill_polygons(In<double, -1, 2> points, Starts rings, Starts parts, size_t height,
                        size_t width) {
    require_rising(rings, points.shape(0));
    require_rising(parts, rings.size() - 1);
    return built([&](MaskBuilder& out) {
        std::vector<int64_t> crossings;
        for (size_t part = 0; part + 1 < parts.size(); ++part) {
            crossings.clear();
            for (int64_t ring = parts(part); ring < parts(part + 1); ++ring) {
                add_crossings(points.data() + 2 * rings(ring), rings(ring + 1) - rings(ring),
                              side(width), side(height), crossings);
            }
            fill_crossings(crossings, out);
        }
    });
}

// One mask per group. Group i is `members[groups[i]:groups[i + 1]]`.
nb::tuple unite(Runs runs, Starts starts, In<int64_t, -1> members, Starts groups) {
    const Masks masks = masks_of(runs, starts);
    require_rising(groups, members.size());
    for (size_t i = 0; i < members.size(); ++i) {
        require(size_t(members(i)) < masks.count, "a group's member is not among the masks");
    }
    return built([&](MaskBuilder& out) {
        for (size_t i = 0; i + 1 < groups.size(); ++i) {
            add_union(masks, members.data() + groups(i), groups(i + 1) - groups(i), out);
        }
    });
}

// Row by row; a single mask on either side is paired with every mask of the other.
nb::tuple intersect(Runs a_runs, Starts a_starts, Runs b_runs, Starts b_starts, bool subtract) {
    const Masks a = masks_of(a_runs, a_starts), b = masks_of(b_runs, b_starts);
    require(a.count == b.count || a.count == 1 || b.count == 1, "the numbers of masks differ");
    return built([&](MaskBuilder& out) {
        for (size_t i = 0; i < (a.count == 1 ? b.count : a.count); ++i) {
            (subtract ? add_difference : add_intersection)(a[i % a.count], b[i % b.count], out);
        }
    });
}

void mask_overlap(Runs a_runs, Starts a_starts, Crops a_crops, Runs b_runs, Starts b_starts,
                  Crops b_crops, bool over_smaller, Out<double, -1, -1> out) {
    const Masks a = masks_of(a_runs, a_starts), b = masks_of(b_runs, b_starts);
    require(out.shape(0) == a.count && out.shape(1) == b.count, "out must be (len(a), len(b))");
    const ReleaseGilIfLarge released(a_runs.shape(0) + out.size() / 16);
    mask_overlap_matrix(a, crops_of(a_crops, a.count), b, crops_of(b_crops, b.count), over_smaller,
                        out.data());
}

void suppress(Runs runs, Starts starts, In<double, -1, 4> bounds, In<double, -1> scores,
              Classes classes, double threshold, Out<bool, -1> keep) {
    const Masks masks = masks_of(runs, starts);
    require_threshold(threshold);
    require(bounds.shape(0) == masks.count && keep.size() == masks.count,
            "masks and boxes differ in number");
    const ReleaseGilIfLarge released(runs.shape(0));
    mask_nms(masks, LoadedFrame(bounds, scores, classes).frame, threshold, keep.data());
}

void extents(Runs runs, Starts starts, Out<int32_t, -1, 4> tight, Out<int64_t, -1> area) {
    const Masks masks = masks_of(runs, starts);
    require(tight.shape(0) == masks.count && area.size() == masks.count, "one row per mask");
    const ReleaseGilIfLarge released(runs.shape(0) / 16);
    for (size_t i = 0; i < masks.count; ++i) {
        const Extent extent = extent_of(masks[i]);
        reinterpret_cast<Crop*>(tight.data())[i] = extent.tight;
        area(i) = extent.area;
    }
}

void rectangles(Runs runs, Starts starts, Out<double, -1, 2> out) {
    const Masks masks = masks_of(runs, starts);
    require(out.shape(0) == masks.count, "one row per mask");
    const ReleaseGilIfLarge released(runs.shape(0));
    for (size_t i = 0; i < masks.count; ++i) min_area_rectangle(masks[i], out(i, 0), out(i, 1));
}

}  // namespace

void bind_masks(nb::module_& module) {
    const auto any = nb::arg();
    const auto optional = nb::arg().none();
    const auto exact = nb::arg().noconvert();
    module.def("encode_masks", encode, exact, any, any);
    module.def("decode_masks", decode, any, any, any, any, exact);
    module.def("blend_masks", blend_all, any, any, any, any, exact);
    module.def("masks_from_counts", from_counts);
    module.def("masks_to_counts", to_counts);
    module.def("fill_polygons", fill_polygons);
    module.def("unite_masks", unite);
    module.def("intersect_masks", intersect);
    module.def("mask_overlap", mask_overlap, any, any, any, any, any, any, any, exact);
    module.def("mask_nms", suppress, any, any, any, any, optional, any, exact);
    module.def("mask_extents", extents, any, any, exact, exact);
    module.def("mask_rectangles", rectangles, any, any, exact);
}

}  // namespace bw
