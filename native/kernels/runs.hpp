// Masks as runs.
//
// A run is an unbroken stretch of set pixels down one column, in image coordinates. In every mask:
//   - runs are sorted by column, then by top;
//   - no run is empty, and two runs of one column never touch;
//   - all coordinates are from 0 to kMaxSide.
// So a set of pixels has exactly one spelling, and equal masks have equal runs. Every kernel may
// rely on this, and every kernel that makes masks must keep it.
#pragma once

#include <vector>

#include "kernels/box.hpp"

namespace bw {

constexpr int32_t kMaxSide = 1'000'000;
constexpr size_t kMaxRuns = 200'000'000;

struct Run {
    int32_t x, top, bottom;  // `bottom` is the first row past the run.
};

inline bool operator<(const Run& a, const Run& b) {
    return (int64_t(a.x) << 32 | uint32_t(a.top)) < (int64_t(b.x) << 32 | uint32_t(b.top));
}

struct Crop {
    int32_t x, y, width, height;
};

// One mask, not owned.
struct Mask {
    const Run *first, *last;

    const Run* begin() const { return first; }
    const Run* end() const { return last; }
    bool empty() const { return first == last; }
};

// Many masks, not owned: mask i has the runs from starts[i] to starts[i + 1].
struct Masks {
    const Run* runs;
    const int64_t* starts;
    size_t count;

    Mask operator[](size_t i) const { return {runs + starts[i], runs + starts[i + 1]}; }
};

// Collects masks, one after another.
struct MaskBuilder {
    std::vector<Run> runs;
    std::vector<int64_t> starts{0};

    // Runs must come in order, but may be empty, touch or overlap.
    void add(const Run& run) {
        if (run.bottom <= run.top) return;
        if (int64_t(runs.size()) > starts.back() && runs.back().x == run.x &&
            runs.back().bottom >= run.top) {
            runs.back().bottom = std::max(runs.back().bottom, run.bottom);
        } else {
            runs.push_back(run);
        }
    }

    Masks masks() const { return {runs.data(), starts.data(), starts.size() - 1}; }

    void clear() {
        runs.clear();
        starts.resize(1);
    }

    void finish_mask() {
        make_room(0);
        starts.push_back(int64_t(runs.size()));
    }

    void append(const MaskBuilder& other) {
        make_room(other.runs.size());
        for (size_t i = 1; i < other.starts.size(); ++i)
            starts.push_back(runs.size() + other.starts[i]);
        runs.insert(runs.end(), other.runs.begin(), other.runs.end());
    }

    void make_room(size_t more) const {
        require(runs.size() + more <= kMaxRuns,
                "the masks have more than 200,000,000 runs: handle them in parts");
    }
};

// Sorts runs by column, keeping their order within one. Time is linear in runs plus columns.
inline void sort_by_column(const std::vector<Run>& runs, int32_t left, int32_t width, Run* out) {
    std::vector<uint32_t> place(size_t(width) + 1);
    for (const Run& run : runs) ++place[run.x - left + 1];
    for (int32_t x = 1; x < width; ++x) place[x] += place[x - 1];
    for (const Run& run : runs) out[place[run.x - left]++] = run;
}

}  // namespace bw
