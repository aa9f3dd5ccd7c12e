#include <numeric>
#include <vector>

#include "kernels/evaluate.hpp"

namespace bw {
namespace {

// COCO multiplies the width and height as they were written, and x + w - x is not always w. One
// last bit can move an IoU across a threshold, so the decimal that was written is recovered.
double written_side(double from, double to) {
    const double side = to - from, decimal = double(int64_t(smaller(side, 1e9) * 1e6 + 0.5)) / 1e6;
    return from + decimal == to ? decimal : side;
}

double coco_iou(const Box& found, const Box& truth, bool is_crowd) {
    const double shared = intersection(found, truth);
    if (shared == 0) return 0;
    const auto area = [](const Box& b) {
        return written_side(b.x1, b.x2) * written_side(b.y1, b.y2);
    };
    return shared / (is_crowd ? area(found) : area(found) + area(truth) - shared);
}

struct Candidate {
    int64_t truth;
    double iou;
};

}  // namespace

void match(const Side& truths, const bool* crowd, const Side& found, const double* scores,
           size_t images, const double* overlaps, const Settings& settings, Outcome* out) {
    const size_t thresholds = settings.threshold_count;
    const double lowest = *std::min_element(settings.thresholds, settings.thresholds + thresholds);
    const uint64_t one_range = (uint64_t(1) << thresholds) - 1;
    std::vector<int64_t> order;
    std::vector<uint64_t> taken;  // For each truth of the image, a bit per setting.
    std::vector<Candidate> candidates;

    for (size_t image = 0; image < images; ++image) {
        const int64_t first = found.starts[image], first_truth = truths.starts[image];
        const int64_t truth_count = truths.starts[image + 1] - first_truth;
        order.resize(found.starts[image + 1] - first);
        std::iota(order.begin(), order.end(), first);
        std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
            if (found.classes[a] != found.classes[b]) return found.classes[a] < found.classes[b];
            return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
        });
        taken.assign(truth_count, 0);

        for (size_t i = 0; i < order.size(); ++i) {
            const int64_t row = order[i];
            const bool follows = i > 0 && found.classes[order[i - 1]] == found.classes[row];
            Outcome outcome = {0, 0, follows ? out[order[i - 1]].rank + 1 : 0, -1};
            candidates.clear();
            for (int64_t t = first_truth; t < first_truth + truth_count; ++t) {
                if (truths.classes[t] != found.classes[row]) continue;
                const double iou = overlaps
                                       ? overlaps[(row - first) * truth_count + t - first_truth]
                                       : coco_iou(found.boxes[row], truths.boxes[t], crowd[t]);
                if (iou >= lowest) candidates.push_back({t, iou});
            }
            // Best first and the later on ties. Each setting takes the first that is free in it,
            // among the truths that count and only then among those that are ignored.
            std::sort(candidates.begin(), candidates.end(),
                      [](const Candidate& a, const Candidate& b) {
                          return a.iou != b.iou ? a.iou > b.iou : a.truth > b.truth;
                      });
            uint64_t matched = 0;
            for (const bool among_ignored : {false, true}) {
                for (const auto& [truth, iou] : candidates) {
                    uint64_t reached = 0, eligible = 0;
                    for (size_t t = 0; t < thresholds; ++t) {
                        reached |= uint64_t(iou >= settings.thresholds[t]) << t;
                    }
                    for (size_t range = 0; range < settings.range_count; ++range) {
                        const bool ignored =
                            crowd[truth] || settings.outside(range, truths.sizes[truth]);
                        eligible |= (ignored == among_ignored ? reached : 0) << range * thresholds;
                    }
                    const uint64_t won = eligible & ~matched & ~taken[truth - first_truth];
                    if (!crowd[truth]) taken[truth - first_truth] |= won;
                    if (won & 1) outcome.truth = truth;
                    (among_ignored ? outcome.ignored : outcome.hit) |= won;
                    matched |= won;
                }
            }
            for (size_t range = 0; range < settings.range_count; ++range) {
                if (settings.outside(range, found.sizes[row])) {
                    outcome.ignored |= (one_range << range * thresholds) & ~matched;
                }
            }
            out[row] = outcome;
        }
        if (overlaps) overlaps += order.size() * truth_count;
    }
}

}  // namespace bw
