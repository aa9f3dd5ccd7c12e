// Overlaps of masks. Boxes rule out most pairs, but not long diagonal scratches, whose boxes are
// nearly empty. So each mask is also summed up in strips of columns, and the runs of two masks are
// compared only in the strips where their rows meet.
#include "kernels/greedy.hpp"
#include "kernels/masks.hpp"

namespace bw {
namespace {

constexpr int kStripBits = 4;

// One mask's strips, in a pool. They are made when first needed: most masks meet no other.
struct Summary {
    int64_t area = -1;
    int32_t first_strip, end_strip;
    ptrdiff_t pool_offset;  // Strip s of the image is at pool_offset + s.
};

class Strips {
public:
    explicit Strips(const Masks& masks) : masks_(masks), summaries_(masks.count) {}

    const Summary& operator[](size_t i) {
        if (summaries_[i].area < 0) summarise(masks_[i], summaries_[i]);
        return summaries_[i];
    }

    // `a` is one of this pool's masks, and `b` one of `other`'s.
    int64_t shared_pixels(const Summary& a, const Strips& other, const Summary& b) const {
        const int32_t first = std::max(a.first_strip, b.first_strip);
        const int32_t count = std::min(a.end_strip, b.end_strip) - first;
        if (count <= 0) return 0;
        const size_t p = a.pool_offset + first, q = b.pool_offset + first;
        const int32_t *a_top = &tops_[p], *a_bottom = &bottoms_[p];
        const int32_t *b_top = &other.tops_[q], *b_bottom = &other.bottoms_[q];
        const auto meet = [&](int32_t s) {
            return (a_top[s] < b_bottom[s]) & (b_top[s] < a_bottom[s]);
        };

        int32_t low = count, high = -1;
        for (int32_t s = 0; s < count; ++s) {  // In this form, compilers vectorise it.
            const int32_t if_apart = int32_t(meet(s)) - 1;
            low = std::min(low, s | (if_apart & INT32_MAX));
            high = std::max(high, s | if_apart);
        }
        int64_t shared = 0;
        for (int32_t s = low; s <= high; ++s) {
            if (!meet(s)) continue;
            const int32_t start = s;
            while (s < high && meet(s + 1)) ++s;
            shared += shared_in({firsts_[p + start], firsts_[p + s + 1]},
                                {other.firsts_[q + start], other.firsts_[q + s + 1]});
        }
        return shared;
    }

private:
    void summarise(Mask mask, Summary& summary) {
        summary = {0, 0, 0, 0};
        if (mask.empty()) return;
        summary.first_strip = mask.first->x >> kStripBits;
        summary.end_strip = (mask.last[-1].x >> kStripBits) + 1;
        summary.pool_offset = ptrdiff_t(tops_.size()) - summary.first_strip;
        int64_t area = 0;
        const Run* run = mask.first;
        for (int32_t strip = summary.first_strip; strip <= summary.end_strip; ++strip) {
            firsts_.push_back(run);
            int32_t top = kMaxSide, bottom = 0;
            for (; run != mask.last && run->x >> kStripBits == strip; ++run) {
                top = std::min(top, run->top);
                bottom = std::max(bottom, run->bottom);
                area += run->bottom - run->top;
            }
            tops_.push_back(top);
            bottoms_.push_back(bottom);
        }
        summary.area = area;
    }

    static int64_t shared_in(Mask a, Mask b) {
        int64_t shared = 0;
        while (!a.empty() && !b.empty()) {
            const Run p = *a.first, q = *b.first;
            if (p.x != q.x) {
                ++(p.x < q.x ? a : b).first;
                continue;
            }
            shared += std::max(std::min(p.bottom, q.bottom) - std::max(p.top, q.top), 0);
            // Most columns hold one run of each mask, and then both are done with at once.
            const bool a_goes_on = a.first + 1 != a.last && a.first[1].x == p.x;
            const bool b_goes_on = b.first + 1 != b.last && b.first[1].x == p.x;
            if (a_goes_on || b_goes_on) {
                ++(p.bottom < q.bottom ? a : b).first;
            } else {
                ++a.first, ++b.first;
            }
        }
        return shared;
    }

    Masks masks_;
    std::vector<Summary> summaries_;
    std::vector<int32_t> tops_, bottoms_;
    std::vector<const Run*> firsts_;
};

double overlap_of(Strips& a, size_t i, Strips& b, size_t j, bool over_smaller) {
    const Summary &p = a[i], &q = b[j];
    const int64_t shared = a.shared_pixels(p, b, q);
    if (shared == 0) return 0;
    return double(shared) /
           double(over_smaller ? std::min(p.area, q.area) : p.area + q.area - shared);
}

}  // namespace

BW_MULTIVERSION void mask_overlap_matrix(const Masks& a, const Crop* a_crops, const Masks& b,
                                         const Crop* b_crops, bool over_smaller, double* out) {
    const bool same = a.starts == b.starts && a.runs == b.runs && a.count == b.count;
    const size_t columns = b.count;
    Strips a_strips(a), other_strips(b);
    Strips& b_strips = same ? a_strips : other_strips;

    std::vector<int32_t> edges(4 * columns);
    int32_t *left = edges.data(), *top = left + columns, *right = top + columns;
    int32_t* bottom = right + columns;
    for (size_t j = 0; j < columns; ++j) {
        left[j] = b_crops[j].x, right[j] = b_crops[j].x + b_crops[j].width;
        top[j] = b_crops[j].y, bottom[j] = b_crops[j].y + b_crops[j].height;
    }
    std::vector<uint8_t> flags(columns + 1);
    uint8_t* const near = flags.data();
    for (size_t i = 0; i < a.count; ++i) {
        const Crop crop = a_crops[i];
        const size_t first = same ? i + 1 : 0;
        if (same && !a[i].empty()) out[i * columns + i] = 1;
        for (size_t j = first; j < columns; ++j) {
            near[j] = (left[j] < crop.x + crop.width) & (crop.x < right[j]) &
                      (top[j] < crop.y + crop.height) & (crop.y < bottom[j]);
        }
        near[columns] = 1;  // Ends the search.
        for (size_t j = first;; ++j) {
            j = static_cast<uint8_t*>(std::memchr(near + j, 1, columns + 1 - j)) - near;
            if (j == columns) break;
            const double overlap = overlap_of(a_strips, i, b_strips, j, over_smaller);
            if (overlap == 0) continue;
            out[i * columns + j] = overlap;
            if (same) out[j * columns + i] = overlap;
        }
    }
}

BW_MULTIVERSION void mask_nms(const Masks& masks, const Frame& frame, double threshold,
                              bool* keep) {
    Strips strips(masks);
    const auto overlaps = [&](uint32_t a, uint32_t b) {
        if (frame.classes[a] != frame.classes[b]) return false;
        if (intersection(frame.boxes[a], frame.boxes[b]) == 0) return false;
        const double p = double(strips[a].area), q = double(strips[b].area);
        return smaller(p, q) / larger(p, q) > threshold &&  // The most that their IoU could be.
               overlap_of(strips, a, strips, b, false) > threshold;
    };
    suppress_greedily(frame, 0, overlaps, keep);
}

}  // namespace bw
