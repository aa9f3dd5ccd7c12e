#include <numeric>
#include <queue>
#include <utility>

#include "kernels/boxes.hpp"
#include "kernels/centre_grid.hpp"
#include "kernels/greedy.hpp"
#include "kernels/threads.hpp"

namespace bw {
namespace {

// The quick way, for what detectors give. It gives up on a frame that one even grid does not suit,
// such as a dense heap with a few boxes far away, before its time could grow with the square.
BW_MULTIVERSION bool nms_by_centres(const Frame& frame, double threshold, bool* keep) {
    constexpr size_t kMostTestsPerRow = 256, kBatch = 32, kRowsInCache = 16384;
    const uint64_t class_bits = CentreGrid::class_bits(frame);
    if (threshold < CentreGrid::kLeastThreshold || class_bits > CentreGrid::kClassBits)
        return false;

    const auto order = uninitialised<uint32_t>(frame.count);
    rank_by_score(frame.scores, frame.count, order.get());
    CentreGrid grid(frame, class_bits, threshold);
    std::fill_n(keep, frame.count, false);
    uint64_t tests = 0;
    for (size_t first = 0; first < frame.count; first += kBatch) {
        // Rows that have fallen already are sifted out without a branch, a batch at a time.
        uint32_t rows[kBatch];
        size_t count = 0;
        for (size_t rank = first; rank < std::min(first + kBatch, frame.count); ++rank) {
            rows[count] = order[rank];
            count += grid.is_standing(order[rank]);
        }
        if (frame.count > kRowsInCache) {
            for (size_t i = 0; i < count; ++i) {
                prefetch(&frame.boxes[rows[i]]);
                prefetch(&frame.classes[rows[i]]);
            }
            for (size_t i = 0; i < count; ++i) grid.expect(rows[i]);
        }
        for (size_t i = 0; i < count; ++i) {
            if (!grid.is_standing(rows[i])) continue;
            keep[rows[i]] = true;
            tests += grid.strike_around(rows[i]);
        }
        if (tests > uint64_t(kMostTestsPerRow) * frame.count) return false;
    }
    return true;
}

// The way for any frame.
BW_MULTIVERSION void nms_by_cores(const Frame& frame, double threshold, bool* keep) {
    const Box* boxes = frame.boxes;
    const int64_t* classes = frame.classes;
    // The same test as iou() > threshold without its branch: 0 / 0 is NaN, which is over nothing.
    const auto overlaps = [=](uint32_t a, uint32_t b) {
        const double shared = intersection(boxes[a], boxes[b]);
        const double joint = boxes[a].area() + boxes[b].area() - shared;
        return bool((shared / joint > threshold) & (classes[a] == classes[b]));
    };
    suppress_greedily(frame, threshold, overlaps, keep);
}

void nms_together(const Frame& frame, double threshold, bool* keep) {
    if (frame.count == 0 || nms_few(frame, threshold, keep)) return;
    if (frame.count > kFewRows && nms_by_centres(frame, threshold, keep)) return;
    nms_by_cores(frame, threshold, keep);
}

// Classes never meet, so a large frame is dealt into piles by class. A pile fits in the cache,
// and needs nothing from the others. Rows keep their order, and so ties keep their winner.
void nms_in_piles(const Frame& frame, double threshold, bool* keep) {
    constexpr size_t kPiles = 128, kRowsPerThread = 8192;
    const auto pile_of = [&](size_t row) { return size_t(frame.classes[row]) % kPiles; };
    size_t starts[kPiles + 1] = {};
    for (size_t row = 0; row < frame.count; ++row) ++starts[pile_of(row)];
    if (starts[pile_of(0)] == frame.count) return nms_together(frame, threshold, keep);
    std::partial_sum(starts, starts + kPiles + 1, starts);
    const auto dealt = uninitialised<uint32_t>(frame.count);
    for (size_t row = frame.count; row--;) dealt[--starts[pile_of(row)]] = uint32_t(row);

    share_jobs(kPiles, frame.count / kRowsPerThread, [&](size_t pile) {
        const uint32_t* rows = &dealt[0] + starts[pile];
        const size_t count = starts[pile + 1] - starts[pile];
        const auto boxes = uninitialised<Box>(count);
        const auto scores = uninitialised<double>(count);
        const auto classes = uninitialised<int64_t>(count);
        const auto kept = uninitialised<bool>(count);
        for (size_t i = 0; i < count; ++i) {
            boxes[i] = frame.boxes[rows[i]];
            scores[i] = frame.scores[rows[i]];
            classes[i] = frame.classes[rows[i]];
        }
        nms_together({boxes.get(), scores.get(), classes.get(), count}, threshold, kept.get());
        for (size_t i = 0; i < count; ++i) keep[rows[i]] = kept[i];
    });
}

}  // namespace

void nms(const Frame& frame, double threshold, bool* keep) {
    (frame.count > BitIndex::kMaxBoxes ? nms_in_piles : nms_together)(frame, threshold, keep);
}

void soft_nms(const Frame& frame, double sigma, double min_score, double* scores) {
    GridIndex index(frame.boxes, frame.count, 0);
    std::priority_queue<std::pair<double, uint32_t>> waiting;
    for (uint32_t row = 0; row < frame.count; ++row) {
        require(frame.scores[row] >= 0, "soft NMS needs scores of 0 or more, not logits");
        scores[row] = frame.scores[row];
        if (!frame.boxes[row].has_area()) continue;
        index.insert(frame.boxes[row], frame.classes[row], row);
        waiting.push({scores[row], row});
    }

    constexpr uint32_t kHadItsTurn = UINT32_MAX;
    std::vector<uint32_t> last_met(frame.count, kHadItsTurn - 1);
    while (!waiting.empty()) {
        const uint32_t row = waiting.top().second;
        const bool sank_while_waiting = scores[row] < waiting.top().first;
        waiting.pop();
        if (scores[row] < min_score) continue;
        if (sank_while_waiting) {
            waiting.push({scores[row], row});
            continue;
        }
        last_met[row] = kHadItsTurn;
        index.any_near(frame.boxes[row], frame.classes[row], [&](uint32_t other) {
            if (last_met[other] == kHadItsTurn || last_met[other] == row) return false;
            last_met[other] = row;
            const double overlap = iou(frame.boxes[row], frame.boxes[other]);
            if (overlap > 0 && frame.classes[other] == frame.classes[row]) {
                scores[other] *= std::exp(-overlap * overlap / sigma);
            }
            return false;
        });
    }
}

}  // namespace bw
