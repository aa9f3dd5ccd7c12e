// Greedy suppression, for any notion of overlap: rows are taken by falling score, and a row falls
// when it overlaps a kept row of its class.
#pragma once

#include "kernels/bit_index.hpp"
#include "kernels/grid_index.hpp"
#include "kernels/ranking.hpp"

namespace bw {

// Each kept row strikes out the rows that it overlaps.
template <class Overlaps>
void suppress_few(const Frame& frame, const uint32_t* order, double box_iou, Overlaps overlaps,
                  bool* keep) {
    const BitIndex index(frame, order, box_iou);
    uint64_t standing[BitIndex::kMaxWords];
    std::fill_n(standing, index.words(), ~uint64_t(0));
    standing[index.words() - 1] >>= index.words() * 64 - frame.count;

    for (size_t word = 0; word < index.words(); ++word) {
        while (standing[word]) {
            const size_t rank = word * 64 + lowest_bit(standing[word]);
            standing[word] &= standing[word] - 1;
            const uint32_t row = order[rank];
            keep[row] = true;
            index.for_each_near(rank, standing, [&](size_t other) {
                standing[other / 64] ^= uint64_t(overlaps(row, order[other])) << other % 64;
            });
        }
    }
}

// Each row looks for a kept row that overlaps it. Only kept rows are indexed, so a pile of a
// million boxes on one object costs one test each.
template <class Overlaps>
void suppress_many(const Frame& frame, const uint32_t* order, double box_iou, Overlaps overlaps,
                   bool* keep) {
    GridIndex kept(frame.boxes, frame.count, box_iou);
    for (size_t rank = 0; rank < frame.count; ++rank) {
        // Score order jumps about in memory, and the wait for it would be most of the time.
        const uint32_t soon = order[std::min(rank + 4, frame.count - 1)];
        const uint32_t later = order[std::min(rank + 12, frame.count - 1)];
        prefetch(&frame.boxes[later]);
        prefetch(&frame.classes[later]);
        kept.expect(frame.boxes[soon], frame.classes[soon]);

        const uint32_t row = order[rank];
        const Box& box = frame.boxes[row];
        if (!box.has_area()) {
            keep[row] = true;
        } else if (!kept.any_near(box, frame.classes[row],
                                  [&](uint32_t other) { return overlaps(other, row); })) {
            keep[row] = true;
            kept.insert(box, frame.classes[row], row);
        }
    }
}

// `overlaps(kept, row)` decides, classes included. It may only be true for rows of one class whose
// boxes have an IoU over `box_iou`.
template <class Overlaps>
void suppress_greedily(const Frame& frame, double box_iou, Overlaps overlaps, bool* keep) {
    if (frame.count == 0) return;
    const auto order = uninitialised<uint32_t>(frame.count);
    rank_by_score(frame.scores, frame.count, order.get());
    std::fill_n(keep, frame.count, false);
    if (frame.count <= BitIndex::kMaxBoxes) {
        suppress_few(frame, order.get(), box_iou, overlaps, keep);
    } else {
        suppress_many(frame, order.get(), box_iou, overlaps, keep);
    }
}

}  // namespace bw
