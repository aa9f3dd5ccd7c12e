// A spatial index for up to a few thousand boxes, which tests 64 of them with one AND.
//
// Each axis of the scene is cut into bins. For every bin there is a bit set of the boxes whose
// core starts at or before it, and one of those whose core ends at or after it. The boxes near a
// given one are the AND of four such sets and the set of its class.
#pragma once

#include <vector>

#include "kernels/box.hpp"
#include "kernels/machine.hpp"

namespace bw {

class BitIndex {
public:
    // Past this, walking the sets costs more than GridIndex's look-ups.
    static constexpr size_t kMaxBoxes = 4096;
    static constexpr size_t kMaxWords = kMaxBoxes / 64;

    // Bit i of every set stands for row `order[i]`.
    BitIndex(const Frame& frame, const uint32_t* order, double threshold)
        : words_((frame.count + 63) / 64),
          bin_count_(frame.count <= 128 ? 16 : 64),
          sets_(kTables * bin_count_ * words_),
          bins_(uninitialised<Bins>(frame.count)) {
        const Box scene = extent_of(frame);
        const double per_x = (bin_count_ - 0.5) / larger(scene.width(), 1e-9);
        const double per_y = (bin_count_ - 0.5) / larger(scene.height(), 1e-9);
        const CoreOf core_of(threshold);
        const size_t words = words_, bin_count = bin_count_;
        uint64_t* const sets = sets_.data();

        for (size_t i = 0; i < frame.count; ++i) {
            const Box core = core_of(frame.boxes[order[i]]);
            const Bins bins = {{int32_t((core.x1 - scene.x1) * per_x),
                                int32_t((core.y1 - scene.y1) * per_y),
                                int32_t((core.x2 - scene.x1) * per_x),
                                int32_t((core.y2 - scene.y1) * per_y),
                                int32_t(frame.classes[order[i]] & (bin_count - 1))}};
            const uint64_t bit = uint64_t(1) << i % 64;
            for (int table = 0; table < kTables; ++table) {
                bins_[i].of[table] = bins.of[table];
                sets[(table * bin_count + bins.of[table]) * words + i / 64] |= bit;
            }
        }
        const size_t table = bin_count * words;
        for (size_t word = 0; word < words; ++word) {
            uint64_t left = 0, top = 0, right = 0, bottom = 0;
            for (size_t up = word, down = table - words + word; up < table; up += words) {
                left = sets[kLeft * table + up] |= left;
                top = sets[kTop * table + up] |= top;
                right = sets[kRight * table + down] |= right;
                bottom = sets[kBottom * table + down] |= bottom;
                down -= words;
            }
        }
    }

    size_t words() const { return words_; }

    // Calls `visit(j)` once for each j in `among` that may match box i. `among` holds no j <= i.
    template <class Visit>
    void for_each_near(size_t i, const uint64_t* among, Visit visit) const {
        const int32_t* bin = bins_[i].of;
        const uint64_t* left = &sets_[start(kLeft, bin[kRight])];
        const uint64_t* top = &sets_[start(kTop, bin[kBottom])];
        const uint64_t* right = &sets_[start(kRight, bin[kLeft])];
        const uint64_t* bottom = &sets_[start(kBottom, bin[kTop])];
        const uint64_t* same_class = &sets_[start(kClass, bin[kClass])];

        // Both loops are free of branches inside: which words hold a hit cannot be predicted.
        uint64_t hits[kMaxWords];
        uint64_t words_hit = 0;
        for (size_t w = i / 64; w < words_; ++w) {
            hits[w] = among[w] & left[w] & top[w] & right[w] & bottom[w] & same_class[w];
            words_hit |= uint64_t(hits[w] != 0) << w;
        }
        while (words_hit) {
            for (uint64_t round = words_hit; round; round &= round - 1) {
                const int w = lowest_bit(round);
                visit(size_t(w) * 64 + lowest_bit(hits[w]));
                hits[w] &= hits[w] - 1;
                words_hit ^= uint64_t(hits[w] == 0) << w;
            }
        }
    }

private:
    enum Table { kLeft, kTop, kRight, kBottom, kClass, kTables };

    struct Bins {
        int32_t of[kTables];
    };

    // Over both corners of every box, so that even a box drawn backwards lies inside.
    static Box extent_of(const Frame& frame) {
        const Box& first = frame.boxes[0];
        Box scene = {first.x1, first.y1, first.x1, first.y1};
        for (const Box* box = frame.boxes; box != frame.boxes + frame.count; ++box) {
            scene = {smaller(scene.x1, smaller(box->x1, box->x2)),
                     smaller(scene.y1, smaller(box->y1, box->y2)),
                     larger(scene.x2, larger(box->x1, box->x2)),
                     larger(scene.y2, larger(box->y1, box->y2))};
        }
        return scene;
    }

    size_t start(int table, int bin) const { return (table * bin_count_ + bin) * words_; }

    size_t words_, bin_count_;
    std::vector<uint64_t> sets_;
    std::unique_ptr<Bins[]> bins_;
};

}  // namespace bw
