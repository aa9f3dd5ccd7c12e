#include <vector>

#include "kernels/greedy.hpp"
#include "kernels/oriented.hpp"
#include "kernels/threads.hpp"

namespace bw {
namespace {

// Finds the boxes whose extents may meet a given one, 64 at a time. Each of the four edges has a
// bit set for each bin of its axis: the boxes that such an edge in that bin does not rule out.
class ExtentSets {
public:
    explicit ExtentSets(const std::vector<Quad>& quads)
        : words_((quads.size() + 63) / 64), sets_(4 * kBins * words_) {
        x_ = axis_of(quads, &Box::x1), y_ = axis_of(quads, &Box::y1);
        for (size_t row = 0; row < quads.size(); ++row) {
            if (quads[row].area == 0) continue;
            const Box& box = quads[row].extent;
            const size_t bins[4] = {x_.bin(box.x1), y_.bin(box.y1), kBins - 1 - x_.bin(box.x2),
                                    kBins - 1 - y_.bin(box.y2)};
            for (size_t edge = 0; edge < 4; ++edge) {
                sets_[at(edge, bins[edge]) + row / 64] |= uint64_t(1) << row % 64;
            }
        }
        for (size_t edge = 0; edge < 4; ++edge) {
            for (size_t i = at(edge, 1); i < at(edge, kBins); ++i) sets_[i] |= sets_[i - words_];
        }
    }

    // Lists the rows in rising order, and counts them.
    size_t list_near(const Box& box, uint32_t* rows) const {
        const uint64_t* left = &sets_[at(0, x_.bin(box.x2))];
        const uint64_t* top = &sets_[at(1, y_.bin(box.y2))];
        const uint64_t* right = &sets_[at(2, kBins - 1 - x_.bin(box.x1))];
        const uint64_t* bottom = &sets_[at(3, kBins - 1 - y_.bin(box.y1))];
        size_t count = 0;
        for (size_t word = 0; word < words_; ++word) {
            uint64_t near = left[word] & top[word] & right[word] & bottom[word];
            for (; near; near &= near - 1) rows[count++] = uint32_t(word * 64 + lowest_bit(near));
        }
        return count;
    }

private:
    static constexpr size_t kBins = 256;

    struct Axis {
        double start, per_pixel;
        size_t bin(double position) const {
            return size_t(smaller(larger((position - start) * per_pixel, 0), kBins - 1));
        }
    };

    static Axis axis_of(const std::vector<Quad>& quads, double Box::*edge) {
        double low = kMaxCoordinate, high = -kMaxCoordinate;
        for (const Quad& quad : quads) {
            low = smaller(low, quad.extent.*edge), high = larger(high, quad.extent.*edge);
        }
        return {low, kBins / larger(high - low, 1 / kMaxCoordinate)};
    }

    size_t at(size_t edge, size_t bin) const { return (edge * kBins + bin) * words_; }

    size_t words_;
    std::vector<uint64_t> sets_;
    Axis x_, y_;
};

BW_MULTIVERSION void fill_rows(const double* a, size_t rows, const std::vector<Quad>& others,
                               const ExtentSets& index, bool over_smaller, double* out) {
    const auto near = uninitialised<uint32_t>(others.size());
    for (size_t row = 0; row < rows; ++row, out += others.size()) {
        std::fill_n(out, others.size(), 0.0);
        const Quad quad = quad_of(a + 8 * row);
        if (quad.area == 0) continue;
        const size_t count = index.list_near(quad.extent, near.get());
        for (size_t i = 0; i < count; ++i) {
            const Quad& other = others[near[i]];
            const double shared = shared_area(quad, other);
            const double least = smaller(quad.area, other.area);
            const double joint = larger(quad.area, other.area) + (least - shared);
            out[near[i]] = shared / (over_smaller ? least : joint);
        }
    }
}

}  // namespace

void oriented_overlap(const double* a, size_t rows, const double* b, size_t columns,
                      bool over_smaller, double* out) {
    if (rows == 0 || columns == 0) return;
    std::vector<Quad> others;
    others.reserve(columns);
    for (size_t row = 0; row < columns; ++row) others.push_back(quad_of(b + 8 * row));
    const ExtentSets index(others);

    constexpr size_t kCellsPerThread = 400'000, kJobs = 16;
    const size_t threads = rows * columns / kCellsPerThread;
    const size_t rows_per_job = threads > 1 ? (rows + kJobs - 1) / kJobs : rows;
    share_jobs((rows + rows_per_job - 1) / rows_per_job, threads, [&](size_t job) {
        const size_t first = job * rows_per_job;
        fill_rows(a + 8 * first, std::min(rows_per_job, rows - first), others, index, over_smaller,
                  out + first * columns);
    });
}

BW_MULTIVERSION void oriented_nms(const Quad* quads, const Frame& extents, double threshold,
                                  bool* keep) {
    const auto overlaps = [&](uint32_t first, uint32_t second) {
        if (extents.classes[first] != extents.classes[second]) return false;
        const Quad &a = quads[first], &b = quads[second];
        const double least = smaller(a.area, b.area), most = larger(a.area, b.area);
        // Most pairs could not pass the threshold if they shared all that their extents do.
        const double limit = smaller(intersection(a.extent, b.extent), least);
        if (limit <= threshold * (1 - 1e-9) * (most + least - limit)) return false;
        const double shared = shared_area(a, b);
        return shared / (most + (least - shared)) > threshold;
    };
    // The IoU of two extents says nothing of their boxes', so all that touch are compared.
    suppress_greedily(extents, 0, overlaps, keep);
}

}  // namespace bw
