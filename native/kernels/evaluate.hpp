// COCO's evaluation in two stages: match within each image, then accumulate over all images.
//
// A setting is one size range at one IoU threshold, numbered range * thresholds + threshold.
#pragma once

#include "kernels/box.hpp"

namespace bw {

// The truths, or the detections, of all images. Image i has the rows starts[i] to starts[i + 1].
struct Side {
    const int64_t* starts;
    const Box* boxes;
    const int64_t* classes;
    const double* sizes;  // The area that decides the size range.
};

struct Settings {
    const double* thresholds;
    size_t threshold_count;
    const double* ranges;  // Pairs of least and greatest area, both included.
    size_t range_count;

    bool outside(size_t range, double area) const {
        return area < ranges[2 * range] || area > ranges[2 * range + 1];
    }
};

// What became of one detection.
struct Outcome {
    uint64_t hit, ignored;  // A bit for each setting. With neither, it is a false alarm.
    int64_t rank;           // Among those of its image and class, best first.
    int64_t truth;          // The truth that it took in setting 0, or -1.
};

// `overlaps`, if not null, replaces box IoU: each image's detections x truths matrix in turn.
void match(const Side& truths, const bool* crowd, const Side& found, const double* scores,
           size_t images, const double* overlaps, const Settings& settings, Outcome* out);

// For the detections `rows` of one class, in image order: the precision at each of `recalls` for
// every setting, and the hits among each image's best `caps[c]` for every cap and setting.
// `truth_counts` has the truths that count in each size range. The last cap limits precision too.
void accumulate(const Outcome* outcomes, const double* scores, const int64_t* rows, size_t count,
                const int64_t* truth_counts, size_t range_count, size_t threshold_count,
                const double* recalls, size_t recall_count, const int64_t* caps, size_t cap_count,
                double* precision, int64_t* hits);

}  // namespace bw
