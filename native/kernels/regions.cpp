// The map is read once, row by row, in blocks that are skipped when nothing happens in them. That
// gives runs down columns. From there on the work is in proportion to the runs, not the pixels.
#include "kernels/regions.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "kernels/machine.hpp"

namespace bw {
namespace {

constexpr int32_t kBlock = 64;

// A run with its highest score, or its label.
template <class Value>
struct ValuedRun {
    Run run;
    Value value;
};

// Bit i is set where `holds(i)`, for up to 64 places.
template <class Test>
uint64_t bits_where(int32_t count, Test holds) {
    uint8_t flags[kBlock] = {};
    for (int32_t i = 0; i < count; ++i) flags[i] = holds(i);
    uint64_t bits = 0;
    for (int32_t at = 0; at < kBlock; at += 8) {
        uint64_t eight;
        std::memcpy(&eight, flags + at, 8);
        // The product gathers the lowest bit of each byte in its top byte.
        bits |= (eight * 0x0102040810204080 >> 56) << at;
    }
    return bits;
}

template <class Score>
BW_MULTIVERSION bool find_runs_over(const Map<Score>& map, Score level, Score slack,
                                    std::vector<ValuedRun<Score>>& closed) {
    std::vector<uint64_t> above(map.width / kBlock + 1);
    std::vector<int32_t> tops(map.width);
    std::vector<Score> peaks(map.width);
    const Score lowest = -slack, highest = 1 + slack;
    const auto close = [&](uint64_t ends, int32_t at, int32_t y) {
        for (; ends; ends &= ends - 1) {
            const int32_t x = at + lowest_bit(ends);
            closed.push_back({{x, tops[x], y}, peaks[x]});
        }
    };
    for (int32_t y = 0; y < map.height && closed.size() <= kMaxRuns; ++y) {
        for (int32_t at = 0; at < map.width; at += kBlock) {
            const Score* scores = map.pixels + size_t(y) * map.width + at;
            const int32_t count = std::min(kBlock, map.width - at);
            if (y + 1 < map.height) {
                for (int32_t i = 0; i < count; i += 16) prefetch(scores + map.width + i);
            }
            int32_t low = 0;
            for (int32_t i = 0; i < count; ++i) low += (scores[i] >= lowest) & (scores[i] < level);
            if (low == count && !above[at / kBlock]) continue;

            int32_t sound = 0;
            for (int32_t i = 0; i < count; ++i)
                sound += (scores[i] >= lowest) & (scores[i] <= highest);
            if (sound < count) return false;
            const uint64_t bits = bits_where(count, [&](int32_t i) { return scores[i] >= level; });
            const uint64_t before = std::exchange(above[at / kBlock], bits);
            close(before & ~bits, at, y);
            Score* peak = peaks.data() + at;
            for (int32_t i = 0; i < count; ++i) peak[i] = std::max(peak[i], scores[i]);
            for (uint64_t starts = bits & ~before; starts; starts &= starts - 1) {
                const int i = lowest_bit(starts);
                tops[at + i] = y;
                peak[i] = scores[i];
            }
        }
    }
    for (int32_t at = 0; at < map.width; at += kBlock) close(above[at / kBlock], at, map.height);
    return true;
}

template <class Label>
BW_MULTIVERSION void find_labelled_runs(const Map<Label>& map, int64_t background,
                                        std::vector<ValuedRun<Label>>& closed) {
    std::vector<int32_t> tops(map.width);
    const auto close = [&](int32_t x, int32_t y, Label label) {
        if (int64_t(label) != background) closed.push_back({{x, tops[x], y}, label});
        tops[x] = y;
    };
    const Label* above = map.pixels;
    for (int32_t y = 1; y < map.height && closed.size() <= kMaxRuns; ++y, above += map.width) {
        const Label* row = above + map.width;
        for (int32_t at = 0; at < map.width; at += kBlock) {
            const int32_t count = std::min(kBlock, map.width - at);
            if (!std::memcmp(row + at, above + at, count * sizeof(Label))) continue;
            const auto differs = [&](int32_t i) { return row[at + i] != above[at + i]; };
            for (uint64_t ends = bits_where(count, differs); ends; ends &= ends - 1) {
                const int32_t x = at + lowest_bit(ends);
                close(x, y, above[x]);
            }
        }
    }
    for (int32_t x = 0; x < map.width; ++x) close(x, map.height, above[x]);
}

// Sorts the runs by column. Those of column x are then from `firsts[x]` to `firsts[x + 1]`.
template <class Value>
std::vector<uint32_t> sort_into_columns(std::vector<ValuedRun<Value>>& runs, int32_t width) {
    std::vector<uint32_t> firsts(size_t(width) + 1);
    for (const auto& item : runs) ++firsts[item.run.x + 1];
    std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
    std::vector<uint32_t> place = firsts;
    std::vector<ValuedRun<Value>> sorted(runs.size());
    for (const auto& item : runs) sorted[place[item.run.x]++] = item;
    runs = std::move(sorted);
    return firsts;
}

// For each run, an earlier one of its region. A region's first run has itself.
template <bool kByLabel, class Value>
std::vector<uint32_t> link_runs(const std::vector<ValuedRun<Value>>& runs,
                                const std::vector<uint32_t>& firsts) {
    std::vector<uint32_t> earlier(runs.size());
    std::iota(earlier.begin(), earlier.end(), 0);
    const auto first_of = [&](uint32_t run) {
        while (earlier[run] != run) run = earlier[run] = earlier[earlier[run]];
        return run;
    };
    for (size_t x = 1; x + 1 < firsts.size(); ++x) {
        uint32_t left = firsts[x - 1];
        for (uint32_t i = firsts[x]; i < firsts[x + 1]; ++i) {
            const Run& run = runs[i].run;
            while (left < firsts[x] && runs[left].run.bottom < run.top) ++left;
            uint32_t own = i;
            for (uint32_t j = left; j < firsts[x] && runs[j].run.top <= run.bottom; ++j) {
                if (kByLabel && runs[j].value != runs[i].value) continue;
                const uint32_t other = first_of(j);
                earlier[std::max(own, other)] = std::min(own, other);
                own = std::min(own, other);
            }
        }
    }
    return earlier;
}

// Adds a mask for each region to `out`, which is empty, and gives each one's highest value.
template <bool kByLabel, class Result, class Value>
std::vector<Result> add_regions(std::vector<ValuedRun<Value>>& runs, int32_t width,
                                MaskBuilder& out) {
    out.make_room(runs.size());
    const std::vector<uint32_t> firsts = sort_into_columns(runs, width);
    // Each link is replaced by the number of its region. The earlier run has its number already.
    std::vector<uint32_t> region = link_runs<kByLabel>(runs, firsts);
    std::vector<Result> values;
    for (uint32_t i = 0; i < runs.size(); ++i) {
        if (region[i] == i) {
            region[i] = uint32_t(values.size());
            values.push_back(runs[i].value);
            out.starts.push_back(0);
        } else {
            region[i] = region[region[i]];
        }
        values[region[i]] = std::max<Result>(values[region[i]], runs[i].value);
        ++out.starts[region[i] + 1];
    }
    std::partial_sum(out.starts.begin(), out.starts.end(), out.starts.begin());
    std::vector<int64_t> place = out.starts;
    out.runs.resize(runs.size());
    for (size_t i = 0; i < runs.size(); ++i) out.runs[place[region[i]]++] = runs[i].run;
    return values;
}

}  // namespace

template <class Score>
std::vector<double> add_regions_over(const Map<Score>& map, double level, double slack,
                                     MaskBuilder& out) {
    Score least = Score(level);
    if (least < level) least = std::nextafter(least, std::numeric_limits<Score>::max());
    std::vector<ValuedRun<Score>> runs;
    require(find_runs_over(map, least, Score(slack), runs),
            "the map has scores that are NaN or outside 0 to 1. Turn logits into probabilities, "
            "and scale any other scores to that range");
    return add_regions<false, double>(runs, map.width, out);
}

template <class Label>
std::vector<int64_t> add_labelled_regions(const Map<Label>& map, int64_t background,
                                          MaskBuilder& out) {
    std::vector<ValuedRun<Label>> runs;
    find_labelled_runs(map, background, runs);
    return add_regions<true, int64_t>(runs, map.width, out);
}

template std::vector<double> add_regions_over(const Map<float>&, double, double, MaskBuilder&);
template std::vector<double> add_regions_over(const Map<double>&, double, double, MaskBuilder&);
template std::vector<int64_t> add_labelled_regions(const Map<uint8_t>&, int64_t, MaskBuilder&);
template std::vector<int64_t> add_labelled_regions(const Map<int32_t>&, int64_t, MaskBuilder&);
template std::vector<int64_t> add_labelled_regions(const Map<int64_t>&, int64_t, MaskBuilder&);

}  // namespace bw
