#include <queue>
#include <utility>

#include "kernels/boxes.hpp"
#include "kernels/greedy.hpp"

namespace bw {

BW_MULTIVERSION void nms(const Frame& frame, double threshold, bool* keep) {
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
