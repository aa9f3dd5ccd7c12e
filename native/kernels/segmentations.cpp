#include "kernels/segmentations.hpp"

#include <numeric>

#include "kernels/threads.hpp"

namespace bw {
namespace {

constexpr size_t kMasksPerThread = 200;

// Calls `work(first, end)` for stretches of `count` items that hold so many masks in all.
template <class Work>
void share_stretches(size_t count, size_t masks, Work work) {
    const size_t per_job = count / 64 + 1;
    share_jobs((count + per_job - 1) / per_job, masks / kMasksPerThread,
               [&](size_t job) { work(job * per_job, std::min((job + 1) * per_job, count)); });
}

// The masks of one image. Its memory serves again for the next.
class ImageMasks {
public:
    void clear() {
        built_.clear();
        crops_.clear();
        areas_.clear();
    }

    void add(const Segmentation& shape, const Crop& image) {
        if (!shape.rings.empty()) {
            add_rings(shape.rings, image);
        } else if (shape.counts) {
            add_counts(shape.counts, shape.count, image, built_);
        } else {
            const std::vector<int64_t> counts = parse_counts(shape.text);
            add_counts(counts.data(), counts.size(), image, built_);
        }
        measure_last();
    }

    // A row whose class the other side lacks in this image can match nothing, and is left empty.
    void fill(const SegmentedSide& side, const SegmentedSide& other, size_t i, const Crop& image) {
        clear();
        const int64_t *first = other.classes + other.starts[i],
                      *end = other.classes + other.starts[i + 1];
        for (int64_t row = side.starts[i]; row < side.starts[i + 1]; ++row) {
            if (std::find(first, end, side.classes[row]) != end) {
                add(side.shapes[row], image);
            } else {
                built_.finish_mask();
                measure_last();
            }
        }
    }

    Masks masks() const { return built_.masks(); }
    const Crop* crops() const { return crops_.data(); }
    int64_t area(size_t i) const { return areas_[i]; }

private:
    void add_rings(const std::vector<Segmentation::Ring>& rings, const Crop& image) {
        parts_.clear();
        for (const auto& ring : rings) {
            crossings_.clear();
            add_crossings(ring.points, ring.count, image.width, image.height, crossings_);
            fill_crossings(crossings_, rings.size() == 1 ? built_ : parts_);
        }
        if (rings.size() == 1) return;
        std::vector<int64_t> members(rings.size());
        std::iota(members.begin(), members.end(), 0);
        add_union(parts_.masks(), members.data(), members.size(), built_);
    }

    void measure_last() {
        const Extent extent = extent_of(masks()[crops_.size()]);
        crops_.push_back(extent.tight);
        areas_.push_back(extent.area);
    }

    MaskBuilder built_, parts_;
    std::vector<int64_t> crossings_, areas_;
    std::vector<Crop> crops_;
};

void fill_matrix(const ImageMasks& found, const ImageMasks& truths, const bool* is_crowd,
                 double* out) {
    const Masks rows = found.masks(), columns = truths.masks();
    mask_overlap_matrix(rows, found.crops(), columns, truths.crops(), false, out);
    for (size_t column = 0; column < columns.count; ++column) {
        if (!is_crowd[column]) continue;
        for (size_t row = 0; row < rows.count; ++row) {
            double& overlap = out[row * columns.count + column];
            if (overlap == 0) continue;
            MaskBuilder shared;
            add_intersection(rows[row], columns[column], shared);
            overlap = double(extent_of(shared.masks()[0]).area) / double(found.area(row));
        }
    }
}

}  // namespace

void measure_segmentations(const std::vector<Segmentation>& shapes, const Crop* images,
                           Extent* out) {
    share_stretches(shapes.size(), shapes.size(), [&](size_t first, size_t end) {
        ImageMasks one;
        for (size_t i = first; i < end; ++i) {
            one.clear();
            one.add(shapes[i], images[i]);
            out[i] = {one.crops()[0], one.area(0)};
        }
    });
}

void segmentation_overlaps(const SegmentedSide& found, const SegmentedSide& truths,
                           const bool* is_crowd, const Crop* images, size_t image_count,
                           double* out) {
    std::vector<size_t> places(image_count + 1);
    for (size_t i = 0; i < image_count; ++i) {
        places[i + 1] = places[i] + (found.starts[i + 1] - found.starts[i]) *
                                        (truths.starts[i + 1] - truths.starts[i]);
    }
    const size_t masks = found.starts[image_count] + truths.starts[image_count];
    share_stretches(image_count, masks, [&](size_t first, size_t end) {
        ImageMasks found_masks, true_masks;
        for (size_t i = first; i < end; ++i) {
            if (places[i] == places[i + 1]) continue;
            found_masks.fill(found, truths, i, images[i]);
            true_masks.fill(truths, found, i, images[i]);
            fill_matrix(found_masks, true_masks, is_crowd + truths.starts[i], out + places[i]);
        }
    });
}

}  // namespace bw
