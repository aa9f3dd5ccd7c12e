// The boxes of a frame, filed by class and by centre, so that a kept box can strike out the boxes
// around it several at a time.
//
// An IoU over t needs the other box's centre within (1 - t) / 2t of this box's width from its own,
// and likewise for the height. That holds whatever the other box's size, so one grid serves all
// sizes. The cells of a strip lie side by side in memory, and a search reads one stretch of each
// strip. Every box that it reads gets the exact test, so reading too many does no harm.
#pragma once

#include <numeric>
#include <vector>

#include "kernels/box.hpp"
#include "kernels/machine.hpp"

namespace bw {

class CentreGrid {
public:
    // Under this threshold, a search would cover much of the frame.
    static constexpr double kLeastThreshold = 0.1;
    // The bits of a class id that the grid tells apart.
    static constexpr uint64_t kClassBits = (uint64_t(1) << 30) - 1;

    // The bits in which the frame's class ids differ.
    static uint64_t class_bits(const Frame& frame) {
        uint64_t bits = 0;
        for (size_t row = 0; row < frame.count; ++row)
            bits |= frame.classes[row] ^ frame.classes[0];
        return bits;
    }

    // The frame must have a row, and no `class_bits` beyond kClassBits.
    CentreGrid(const Frame& frame, uint64_t class_bits, double threshold)
        : frame_(frame),
          threshold_(threshold),
          reach_((1 + 1e-6 - threshold) / threshold),  // A hair more, for the IoU's rounding.
          slots_(uninitialised<uint32_t>(frame.count)),
          blocks_(uninitialised<Block>(frame.count / kLanes + 1)) {
        lay_out(class_bits);
        file();
    }

    bool is_standing(uint32_t row) const {
        return blocks_[slots_[row] / kLanes].label[slots_[row] % kLanes] > kFallen;
    }

    // Starts fetching the memory that `strike_around` will read first.
    void expect(uint32_t row) const {
        for_each_stretch(row, [](const Block* first, const Block*) {
            for (const double* line : {first->x1, first->x2, first->label}) prefetch(line);
        });
    }

    // Strikes out the rows of this row's class whose IoU with it is over the threshold. Returns
    // about the number of boxes tested.
    size_t strike_around(uint32_t row) {
        const Box box = frame_.boxes[row];
        const double label = label_of(row), threshold = threshold_;
        size_t tested = 0;
        for_each_stretch(row, [&](Block* block, const Block* end) {
            tested += (end - block + 1) * kLanes;
            for (; block != end; ++block) strike(box, label, threshold, *block);
        });
        return tested;
    }

private:
    static constexpr size_t kLanes = 4;
    static constexpr double kFallen = -1;

    // A label is a class id, or kFallen.
    struct alignas(32) Block {
        double x1[kLanes], y1[kLanes], x2[kLanes], y2[kLanes], label[kLanes];
    };

    // Positions are sums of two edges, which is twice the centre.
    struct Axis {
        Axis() = default;
        Axis(double low, double high, int32_t count)
            : start(low), per_unit(count / larger(high - low, 1e-9)), cells(count) {}

        int32_t cell(double position) const {
            return int32_t(smaller(larger((position - start) * per_unit, 0), cells - 1));
        }

        double start, per_unit;
        int32_t cells;
    };

    // Calls `visit(first, end)` with the blocks of each strip that may hold a match of this row.
    template <class Visit>
    void for_each_stretch(uint32_t row, Visit visit) const {
        const Box& box = frame_.boxes[row];
        if (!box.has_area()) return;
        const double x = box.x1 + box.x2, dx = box.width() * reach_ + slack(x);
        const double y = box.y1 + box.y2, dy = box.height() * reach_ + slack(y);
        const int32_t left = x_.cell(x - dx), right = x_.cell(x + dx);
        const int32_t top = y_.cell(y - dy), bottom = y_.cell(y + dy);
        const uint32_t* starts = &starts_[first_cell(label_of(row), top)];
        for (int32_t strip = top; strip <= bottom; ++strip, starts += x_.cells) {
            visit(blocks_.get() + starts[left] / kLanes,
                  blocks_.get() + (starts[right + 1] + kLanes - 1) / kLanes);
        }
    }

    // More than rounding can move a position.
    static double slack(double position) { return std::abs(position) * 1e-14; }

    // The same test as iou() > threshold without its branch: 0 / 0 is NaN, which is over nothing.
    static void strike(const Box& box, double label, double threshold, Block& block) {
        BW_KEEP_LOOP
        for (size_t i = 0; i < kLanes; ++i) {
            const Box other = {block.x1[i], block.y1[i], block.x2[i], block.y2[i]};
            const double shared = intersection(box, other);
            const double joint = box.area() + other.area() - shared;
            const bool falls = (shared / joint > threshold) & (block.label[i] == label);
            block.label[i] = falls ? kFallen : block.label[i];
        }
    }

    // There is about one cell for each box. Classes get planes of their own while cells last.
    // Strips are about twice as high as a search, and the remaining cells go into columns.
    void lay_out(uint64_t class_bits) {
        const size_t cells = frame_.count;
        for (planes_ = 1; uint64_t(planes_) <= class_bits && size_t(planes_) < cells;) planes_ *= 2;

        // A sample will do, since a centre outside the grid counts to the nearest cell.
        const size_t step = std::min<size_t>(frame_.count / 32 + 1, 7);
        Box range = {2 * kMaxCoordinate, 2 * kMaxCoordinate, -2 * kMaxCoordinate,
                     -2 * kMaxCoordinate};
        double heights = 0, sampled = 0;
        for (size_t row = step / 2; row < frame_.count; row += step, ++sampled) {
            const Box& box = frame_.boxes[row];
            const double x = box.x1 + box.x2, y = box.y1 + box.y2;
            range = {smaller(range.x1, x), smaller(range.y1, y), larger(range.x2, x),
                     larger(range.y2, y)};
            heights += std::abs(box.height());
        }
        const double per_plane = double(std::max<size_t>(cells / planes_, 1));
        const double strip_height = larger(4 * reach_ * heights / sampled, 1e-9);
        const double most_strips = larger(std::sqrt(per_plane) / 3, 1);
        const double strips = std::clamp(range.height() / strip_height, 1.0, most_strips);
        y_ = Axis(range.y1, range.y2, int32_t(strips));
        x_ = Axis(range.x1, range.x2, int32_t(per_plane / y_.cells));
    }

    // A counting sort by cell.
    void file() {
        const size_t count = frame_.count;
        uint32_t* const slots = slots_.get();
        for (size_t row = 0; row < count; ++row) {
            const Box& box = frame_.boxes[row];
            const int32_t strip = y_.cell(box.y1 + box.y2), column = x_.cell(box.x1 + box.x2);
            slots[row] = first_cell(label_of(row), strip) + column;
        }
        starts_.resize(size_t(planes_) * y_.cells * x_.cells + 1);
        for (size_t row = 0; row < count; ++row) ++starts_[slots[row]];
        std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
        blocks_[count / kLanes] = Block{};  // The spare lanes have no area, and so overlap nothing.
        for (size_t row = 0; row < count; ++row) {
            const uint32_t slot = slots[row] = --starts_[slots[row]];
            const Box box = frame_.boxes[row];
            Block& block = blocks_[slot / kLanes];
            const size_t i = slot % kLanes;
            block.x1[i] = box.x1, block.y1[i] = box.y1, block.x2[i] = box.x2, block.y2[i] = box.y2;
            block.label[i] = label_of(row);
        }
    }

    int32_t label_of(size_t row) const { return int32_t(frame_.classes[row] & kClassBits); }

    int32_t first_cell(int32_t label, int32_t strip) const {
        return ((label & (planes_ - 1)) * y_.cells + strip) * x_.cells;
    }

    Frame frame_;
    double threshold_, reach_;
    int32_t planes_;
    Axis x_, y_;
    std::unique_ptr<uint32_t[]> slots_;  // Each row's place in the blocks.
    std::unique_ptr<Block[]> blocks_;
    std::vector<uint32_t> starts_;  // Each cell's first place, and then the end.
};

}  // namespace bw
