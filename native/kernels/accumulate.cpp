#include <limits>
#include <vector>

#include "kernels/evaluate.hpp"
#include "kernels/machine.hpp"
#include "kernels/ranking.hpp"

namespace bw {

void accumulate(const Outcome* outcomes, const double* scores, const int64_t* rows, size_t count,
                const int64_t* truth_counts, size_t range_count, size_t threshold_count,
                const double* recalls, size_t recall_count, const int64_t* caps, size_t cap_count,
                double* precision, int64_t* hits) {
    // Backwards, since the ranking puts the later of equal scores first and COCO the earlier.
    std::vector<int64_t> kept;
    std::vector<double> kept_scores;
    for (size_t i = count; i-- > 0;) {
        if (outcomes[rows[i]].rank >= caps[cap_count - 1]) continue;
        kept.push_back(rows[i]);
        kept_scores.push_back(scores[rows[i]]);
    }
    std::vector<uint32_t> order(kept.size());
    rank_by_score(kept_scores.data(), kept.size(), order.data());
    std::vector<Outcome> ranked(kept.size());
    for (size_t i = 0; i < kept.size(); ++i) ranked[i] = outcomes[kept[order[i]]];

    // Precision only ever rises at a hit, so each curve is kept as the counted detections up to
    // each hit. Most detections have one fate at all thresholds of a range, and are counted once.
    const size_t settings = range_count * threshold_count;
    const uint64_t one_range = (uint64_t(1) << threshold_count) - 1;
    std::fill_n(hits, cap_count * settings, 0);
    std::vector<std::vector<uint32_t>> seen_at_hit(threshold_count);
    for (size_t range = 0; range < range_count; ++range) {
        const size_t first = range * threshold_count;
        uint32_t seen = 0, skipped[64] = {};
        for (auto& curve : seen_at_hit) curve.clear();
        for (const Outcome& outcome : ranked) {
            const uint64_t ignored = outcome.ignored >> first & one_range;
            seen += ignored != one_range;
            for (uint64_t bits = ignored == one_range ? 0 : ignored; bits; bits &= bits - 1) {
                ++skipped[lowest_bit(bits)];
            }
            for (uint64_t bits = outcome.hit >> first & one_range; bits; bits &= bits - 1) {
                const int t = lowest_bit(bits);
                seen_at_hit[t].push_back(seen - skipped[t]);
                for (size_t c = 0; c < cap_count; ++c) {
                    hits[c * settings + first + t] += outcome.rank < caps[c];
                }
            }
        }
        for (size_t t = 0; t < threshold_count; ++t) {
            const auto& curve = seen_at_hit[t];
            const double truths = double(truth_counts[range]);
            double best = 0;  // The highest precision at this recall or beyond.
            size_t found = curve.size();
            double recall = double(found) / truths;
            for (size_t r = recall_count; r-- > 0;) {
                for (; found > 0 && recall >= recalls[r]; recall = double(--found) / truths) {
                    const double counted =
                        curve[found - 1] + std::numeric_limits<double>::epsilon();
                    best = larger(best, double(found) / counted);
                }
                precision[(first + t) * recall_count + r] = best;
            }
        }
    }
}

}  // namespace bw
