// Filling polygons by COCO's rule. Points are rounded to fifths of a pixel, and each edge is
// sampled at every fifth along its longer axis. Column c's fill switches where two samples in a
// row have x = 5c + 2 and 5c + 3. Here those places are computed, not walked to, so an edge costs
// only as much as the columns that it crosses.
#include <numeric>

#include "kernels/masks.hpp"

namespace bw {
namespace {

constexpr double kMaxPoint = 1e8;

struct Fifths {
    int64_t x, y;
};

Fifths in_fifths(const double* point) {
    require(std::abs(point[0]) <= kMaxPoint && std::abs(point[1]) <= kMaxPoint,
            "a polygon has a point that is NaN or beyond 1e8");
    return {int64_t(5 * point[0] + 0.5), int64_t(5 * point[1] + 0.5)};
}

// Most columns are crossed twice, so dealing the crossings out by column does most of the sorting.
void sort_crossings(std::vector<int64_t>& crossings) {
    int64_t left = kMaxSide, right = 0;
    for (const int64_t crossing : crossings) {
        left = std::min(left, crossing >> 32), right = std::max(right, crossing >> 32);
    }
    if (right < left || size_t(right - left) > crossings.size()) {
        return std::sort(crossings.begin(), crossings.end());
    }
    std::vector<uint32_t> starts(size_t(right - left) + 2);
    for (const int64_t crossing : crossings) ++starts[(crossing >> 32) - left];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    const std::vector<int64_t> given = crossings;
    for (const int64_t crossing : given) crossings[--starts[(crossing >> 32) - left]] = crossing;
    for (size_t column = 0; column + 1 < starts.size(); ++column) {
        int64_t *first = crossings.data() + starts[column],
                *end = crossings.data() + starts[column + 1];
        if (end - first != 2) {
            std::sort(first, end);
        } else if (first[0] > first[1]) {
            std::swap(first[0], first[1]);
        }
    }
}

}  // namespace

void add_crossings(const double* points, size_t count, int32_t width, int32_t height,
                   std::vector<int64_t>& crossings) {
    for (size_t i = 0; i < count; ++i) {
        Fifths from = in_fifths(points + 2 * i), to = in_fifths(points + 2 * ((i + 1) % count));
        const int64_t across = std::abs(to.x - from.x), down = std::abs(to.y - from.y);
        if (across == 0) continue;
        const bool flat = across >= down;
        if (flat ? from.x > to.x : from.y > to.y) std::swap(from, to);
        const double slope = flat ? double(to.y - from.y) / across : double(to.x - from.x) / down;
        const auto sample = [&](int64_t step) {
            return int64_t(double(flat ? from.y : from.x) + slope * double(step) + 0.5);
        };

        const int64_t left = std::min(from.x, to.x), right = std::max(from.x, to.x);
        for (int64_t c = std::max<int64_t>((left + 2) / 5, 0); c < width && 5 * c + 2 < right;
             ++c) {
            const int64_t x = 5 * c + 2;
            int64_t y;
            if (flat) {
                y = std::min(sample(x - from.x), sample(x + 1 - from.x));
            } else {
                // The last step short of x. Rounding may put the first guess a little beside it.
                const auto is_past = [&](int64_t step) {
                    return (sample(step) > x) == (slope > 0);
                };
                const double guess = (double(x - from.x) + 0.5) / slope;
                int64_t before = int64_t(smaller(larger(guess, 0), double(down - 1)));
                while (before > 0 && is_past(before)) --before;
                while (before + 1 < down && !is_past(before + 1)) ++before;
                y = from.y + before;
            }
            crossings.push_back(c << 32 | std::clamp<int64_t>((y + 2) / 5, 0, height));
        }
        require(crossings.size() <= kMaxRuns, "a polygon crosses more than 200,000,000 columns");
    }
}

void fill_crossings(std::vector<int64_t>& crossings, MaskBuilder& out) {
    sort_crossings(crossings);
    // A closed ring crosses every column an even number of times.
    for (size_t i = 0; i + 1 < crossings.size(); i += 2) {
        out.add({int32_t(crossings[i] >> 32), int32_t(crossings[i]), int32_t(crossings[i + 1])});
    }
    out.finish_mask();
}

}  // namespace bw
