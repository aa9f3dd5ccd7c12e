// A spatial index that grows one box at a time, in memory linear in the boxes.
//
// Boxes are filed by size into levels, 16 times apart and separately per axis, so that neither a
// few huge boxes nor long thin ones spoil the grid for the rest. Each level has cells to suit its
// boxes; all levels and classes share one hash table. A box is listed in each cell of its core.
#pragma once

#include <array>
#include <vector>

#include "kernels/box.hpp"
#include "kernels/machine.hpp"

namespace bw {

class GridIndex {
public:
    // For searches that need only meet boxes whose IoU is over `threshold`; at 0, all that touch.
    GridIndex(const Box* boxes, size_t count, double threshold)
        : core_of_(threshold),
          shrink_(threshold * (1 - 1e-6)),
          grow_(shrink_ > 1e-12 ? 1 / shrink_ : 1e300),
          x_(median_size(boxes, count, &Box::width)),
          y_(median_size(boxes, count, &Box::height)) {
        size_t buckets = 16;
        for (shift_ = 60; buckets < count / 3; --shift_) buckets *= 2;
        last_bucket_ = buckets - 1;
        buckets_.reserve(buckets + buckets / 2);
        buckets_.resize(buckets);
    }

    // Starts fetching the memory that a search for this box will read first.
    void expect(const Box& box, int64_t class_id) const {
        const int level = level_of(box);
        const Span span = span_of(core_of_(box), level);
        for (const int64_t y : {span.y1 / kSteps, span.y2 / kSteps}) {
            prefetch(&buckets_[bucket_of(span.x1 / kSteps, y, level, class_id)]);
            prefetch(&buckets_[bucket_of(span.x2 / kSteps, y, level, class_id)]);
        }
    }

    void insert(const Box& box, int64_t class_id, uint32_t row) {
        const int level = level_of(box);
        occupied_ |= uint64_t(1) << level;
        members_[level].push_back(row);
        any_cell(span_of(core_of_(box), level), level, class_id, [&](size_t at, Span part) {
            if (buckets_[at].count == kSlots) {
                buckets_.push_back(buckets_[at]);
                buckets_[at] = Bucket{};
                buckets_[at].older = uint32_t(buckets_.size() - 1);
            }
            Bucket& bucket = buckets_[at];
            bucket.parts[bucket.count] = packed(part.x1, part.y1, part.x2, part.y2);
            bucket.rows[bucket.count++] = row;
            return false;
        });
    }

    // Calls `visit(row)` until it returns true. Every possible match of the same class is visited,
    // some more than once, and so are some boxes that are no match or of another class.
    template <class Visit>
    bool any_near(const Box& box, int64_t class_id, Visit visit) const {
        const Box core = core_of_(box);
        for (uint64_t levels = occupied_ & levels_for(box); levels; levels &= levels - 1) {
            const int level = lowest_bit(levels);
            const Span span = span_of(core, level);
            const auto& members = members_[level];
            const bool found = span.cells() > int64_t(members.size())
                                   ? std::any_of(members.begin(), members.end(), visit)
                                   : any_cell(span, level, class_id, [&](size_t at, Span part) {
                                         return any_touching(at, part, visit);
                                     });
            if (found) return true;
        }
        return false;
    }

private:
    static constexpr int kLevels = 8;  // Per axis, so that one word has a bit for every pair.
    static constexpr int kMedianLevel = 3;
    static constexpr int kSteps = 128;  // Positions within a cell, per axis: seven bits.
    static constexpr int kSlots = 7;

    // One cache line. Each slot has a row, and the part of its core that lies in the cell.
    struct alignas(64) Bucket {
        uint32_t parts[kSlots], count;
        uint32_t rows[kSlots], older;  // `older` is a full bucket of the same chain, or 0.
    };

    // A core in steps, ends included.
    struct Span {
        int64_t x1, y1, x2, y2;
        int64_t cells() const {
            return (x2 / kSteps - x1 / kSteps + 1) * (y2 / kSteps - y1 / kSteps + 1);
        }
    };

    class Axis {
    public:
        explicit Axis(double median) : per_quarter_median_(4 / median) {
            for (int level = 0; level < kLevels - 1; ++level) {
                per_pixel_[level] = std::ldexp(kSteps / (2 * median), 4 * (kMedianLevel - level));
            }
            per_pixel_[kLevels - 1] = 0;  // The last level has no largest size, so one cell.
        }

        // The median level holds sizes from a quarter of the median to four times it.
        int level(double size) const {
            const int exponent = binary_exponent(size * per_quarter_median_) + 4 * kMedianLevel;
            return std::clamp(exponent, 0, 4 * kLevels - 1) / 4;
        }

        int64_t step(double position, int level) const {
            constexpr double kFar = double(kSteps) * (1 << 30);
            return int64_t(smaller(larger(position * per_pixel_[level], -kFar), kFar) + kFar);
        }

    private:
        double per_quarter_median_;
        double per_pixel_[kLevels];
    };

    static double median_size(const Box* boxes, size_t count, double (Box::*size)() const) {
        std::vector<double> sample;
        for (size_t row = 0; row < count; row += count / 128 + 1) {
            if (boxes[row].has_area()) sample.push_back((boxes[row].*size)());
        }
        if (sample.empty()) return 1;
        const auto middle = sample.begin() + sample.size() / 2;
        std::nth_element(sample.begin(), middle, sample.end());
        return std::max(*middle, 1 / kMaxCoordinate);
    }

    // An IoU over t needs widths within a factor t of each other, and heights too.
    uint64_t levels_for(const Box& box) const {
        const int x1 = x_.level(box.width() * shrink_), x2 = x_.level(box.width() * grow_);
        const int y1 = y_.level(box.height() * shrink_), y2 = y_.level(box.height() * grow_);
        const uint64_t by_height = ((2u << y2) - (1u << y1)) * 0x0101010101010101ull;
        return by_height & (~0ull << kLevels * x1) & (~0ull >> kLevels * (kLevels - 1 - x2));
    }

    int level_of(const Box& box) const {
        return x_.level(box.width()) * kLevels + y_.level(box.height());
    }

    Span span_of(const Box& core, int level) const {
        const int x = level / kLevels, y = level % kLevels;
        return {x_.step(core.x1, x), y_.step(core.y1, y), x_.step(core.x2, x), y_.step(core.y2, y)};
    }

    size_t bucket_of(int64_t x, int64_t y, int level, int64_t class_id) const {
        const uint64_t plane = (uint64_t(class_id) * 64 + level) * 0xD6E8FEB86659FD93ull;
        // Cells side by side get buckets side by side.
        return ((((plane ^ uint64_t(y)) * 0x9E3779B97F4A7C15ull) >> shift_) + x) & last_bucket_;
    }

    // Calls `visit(bucket, the part of the span in that cell)` until it returns true.
    template <class Visit>
    bool any_cell(const Span& span, int level, int64_t class_id, Visit visit) const {
        const auto within = [](int64_t step) { return std::clamp<int64_t>(step, 0, kSteps - 1); };
        for (int64_t y = span.y1 & -kSteps; y <= span.y2; y += kSteps) {
            for (int64_t x = span.x1 & -kSteps; x <= span.x2; x += kSteps) {
                const Span part = {within(span.x1 - x), within(span.y1 - y), within(span.x2 - x),
                                   within(span.y2 - y)};
                if (visit(bucket_of(x / kSteps, y / kSteps, level, class_id), part)) return true;
            }
        }
        return false;
    }

    // A byte per edge, the last two mirrored, so that touching means "all four bytes are smaller".
    static uint32_t packed(int64_t a, int64_t b, int64_t c, int64_t d) {
        return uint32_t(a | b << 8 | (kSteps - 1 - c) << 16 | (kSteps - 1 - d) << 24);
    }

    template <class Visit>
    bool any_touching(size_t at, const Span& part, Visit visit) const {
        // One subtraction compares four edges: a byte keeps its top bit unless it must borrow.
        constexpr uint32_t kTopBits = 0x80808080;
        const uint32_t limits = packed(part.x2, part.y2, part.x1, part.y1) | kTopBits;
        do {
            const Bucket& bucket = buckets_[at];
            uint32_t hits = 0;
            for (int slot = 0; slot < kSlots; ++slot) {
                hits |= uint32_t((~(limits - bucket.parts[slot]) & kTopBits) == 0) << slot;
            }
            for (hits &= (1u << bucket.count) - 1; hits; hits &= hits - 1) {
                if (visit(bucket.rows[lowest_bit(hits)])) return true;
            }
            at = bucket.older;
        } while (at);
        return false;
    }

    CoreOf core_of_;
    double shrink_, grow_;
    Axis x_, y_;
    int shift_;
    uint64_t occupied_ = 0;
    size_t last_bucket_;
    std::vector<Bucket> buckets_;  // The hash table, then the full buckets moved out of it.
    std::array<std::vector<uint32_t>, kLevels * kLevels> members_;
};

}  // namespace bw
