#include "kernels/fuse.hpp"

#include "kernels/grid_index.hpp"
#include "kernels/ranking.hpp"

namespace bw {
namespace {

constexpr uint32_t kNoGroup = UINT32_MAX;

// A group's mean moves as rows join it. The index keeps the box that it was last filed under.
struct Cluster {
    Box mean, filed;
    double weight;
    int64_t class_id;
    size_t members;

    void add(const Box& box, double score) {
        weight += score;
        ++members;
        const double share = weight > 0 ? score / weight : 1.0 / double(members);
        mean.x1 += share * (box.x1 - mean.x1);
        mean.y1 += share * (box.y1 - mean.y1);
        mean.x2 += share * (box.x2 - mean.x2);
        mean.y2 += share * (box.y2 - mean.y2);
    }
};

std::vector<uint32_t> ranked_rows(const Frame& frame) {
    std::vector<uint32_t> order(frame.count);
    if (frame.count) rank_by_score(frame.scores, frame.count, order.data());
    return order;
}

}  // namespace

Fused fuse_boxes(const Frame& frame, double threshold, int64_t* group) {
    // 1 - IoU obeys the triangle inequality. So while a mean is within `drift` of the box that it
    // is filed under, a row that overlaps the mean by t overlaps that box by t - drift. Filing
    // anew only past that keeps a pile of boxes on one object from filling the index.
    const double drift = threshold / 4;
    GridIndex index(frame.boxes, frame.count, threshold - drift);
    std::vector<Cluster> clusters;
    clusters.reserve(frame.count);
    Fused fused;

    for (const uint32_t row : ranked_rows(frame)) {
        const Box& box = frame.boxes[row];
        const int64_t class_id = frame.classes[row];
        uint32_t best = kNoGroup;
        double best_iou = threshold;
        const auto consider = [&](uint32_t number) {
            if (clusters[number].class_id != class_id) return false;
            const double overlap = iou(clusters[number].mean, box);
            const bool wins_tie = overlap == best_iou && best != kNoGroup && number < best;
            if (overlap > best_iou || wins_tie) {
                best = number;
                best_iou = overlap;
            }
            return false;
        };
        if (box.has_area()) index.any_near(box, class_id, consider);

        if (best == kNoGroup) {
            best = uint32_t(clusters.size());
            clusters.push_back({box, box, frame.scores[row], class_id, 1});
            fused.first_rows.push_back(row);
            if (box.has_area()) index.insert(box, class_id, best);
        } else {
            Cluster& cluster = clusters[best];
            cluster.add(box, frame.scores[row]);
            if (iou(cluster.mean, cluster.filed) < 1 - drift) {
                cluster.filed = cluster.mean;
                index.insert(cluster.mean, class_id, best);
            }
        }
        group[row] = best;
    }
    fused.means.reserve(clusters.size());
    for (const Cluster& cluster : clusters) fused.means.push_back(cluster.mean);
    return fused;
}

void merge_boxes(const Frame& frame, double threshold, bool over_smaller, int64_t* group) {
    // Over the smaller area, any two boxes that touch may overlap enough.
    GridIndex index(frame.boxes, frame.count, over_smaller ? 0 : threshold);
    const auto overlap_of = over_smaller ? intersection_over_smaller : iou;
    std::vector<uint32_t> first_rows;

    for (const uint32_t row : ranked_rows(frame)) {
        const Box& box = frame.boxes[row];
        const int64_t class_id = frame.classes[row];
        uint32_t earliest = kNoGroup;
        const auto consider = [&](uint32_t number) {
            const uint32_t first = first_rows[number];
            if (number > earliest || frame.classes[first] != class_id) return false;
            const double overlap = overlap_of(frame.boxes[first], box);
            if (overlap >= threshold && overlap > 0) earliest = number;
            return false;
        };
        if (box.has_area()) index.any_near(box, class_id, consider);

        if (earliest == kNoGroup) {
            earliest = uint32_t(first_rows.size());
            first_rows.push_back(row);
            if (box.has_area()) index.insert(box, class_id, earliest);
        }
        group[row] = earliest;
    }
}

}  // namespace bw
