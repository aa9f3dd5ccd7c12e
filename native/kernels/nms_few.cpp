// NMS on a few boxes that lie in clusters, as a detector gives them for one image. Sorting or
// indexing them would cost more than this: each kept box is tested against all boxes, several at a
// time, and the same pass finds the best one that is left.
#include <limits>

#include "kernels/boxes.hpp"
#include "kernels/machine.hpp"

namespace bw {
namespace {

constexpr size_t kLanes = 4;
constexpr double kFallen = -std::numeric_limits<double>::infinity();

struct alignas(64) Columns {
    double x1[kFewRows], y1[kFewRows], x2[kFewRows], y2[kFewRows], area[kFewRows], score[kFewRows];
    int64_t class_id[kFewRows];
    size_t count;  // Rounded up to whole lanes, with rows that have fallen.

    explicit Columns(const Frame& frame) : count((frame.count + kLanes - 1) / kLanes * kLanes) {
        for (size_t row = 0; row < frame.count; ++row) {
            set(row, frame.boxes[row], frame.scores[row], frame.classes[row]);
        }
        for (size_t row = frame.count; row < count; ++row) set(row, {}, kFallen, 0);
    }

    void set(size_t row, const Box box, double its_score, int64_t its_class) {
        x1[row] = box.x1, y1[row] = box.y1, x2[row] = box.x2, y2[row] = box.y2;
        area[row] = box.area(), score[row] = its_score, class_id[row] = its_class;
    }

    size_t fallen() const { return size_t(std::count(score, score + count, kFallen)); }
};

// Strikes out what the box overlaps. Returns the best row left, the last of equals; or -1.
int strike_and_pick(Columns& rows, const Box box, int64_t class_id, double threshold) {
    double best[kLanes], best_start[kLanes];
    std::fill_n(best, kLanes, kFallen);
    std::fill_n(best_start, kLanes, 0);
    for (size_t start = 0; start < rows.count; start += kLanes) {
        const double start_as_double = double(int(start));
        BW_KEEP_LOOP
        for (size_t lane = 0; lane < kLanes; ++lane) {
            const size_t i = start + lane;
            const double shared =
                intersection(box, {rows.x1[i], rows.y1[i], rows.x2[i], rows.y2[i]});
            const double joint = box.area() + rows.area[i] - shared;
            const bool falls = (shared / joint > threshold) & (rows.class_id[i] == class_id);
            const double score = falls ? kFallen : rows.score[i];
            const double earlier = best[lane], earlier_start = best_start[lane];
            rows.score[i] = score;
            best_start[lane] = score >= earlier ? start_as_double : earlier_start;
            best[lane] = larger(earlier, score);
        }
    }
    double top = kFallen;
    for (const double score : best) top = larger(top, score);
    int row = 0;
    for (size_t lane = 0; lane < kLanes; ++lane) {
        row = std::max(row, (int(best_start[lane]) + int(lane)) * (best[lane] == top));
    }
    return top == kFallen ? -1 : row;
}

}  // namespace

BW_MULTIVERSION bool nms_few(const Frame& frame, double threshold, bool* keep) {
    // If so many kept boxes strike out fewer than one each, most will be kept, and an index pays.
    constexpr size_t kTrialRows = 4;
    if (frame.count > kFewRows) return false;
    Columns rows(frame);
    std::fill_n(keep, frame.count, false);
    const size_t padding = rows.count - frame.count;
    int row = strike_and_pick(rows, {}, 0, threshold);  // A box without area strikes out nothing.
    for (size_t kept = 0; row >= 0; ++kept) {
        if (kept == kTrialRows && frame.count > kFewRows / 2) {
            if (rows.fallen() - padding - kept < kept) return false;
        }
        keep[row] = true;
        rows.score[row] = kFallen;
        row = strike_and_pick(rows, frame.boxes[row], frame.classes[row], threshold);
    }
    return true;
}

}  // namespace bw
