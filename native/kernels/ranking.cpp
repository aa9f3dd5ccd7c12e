// A comparison sort would cost more than the suppression it serves. Scores are instead rounded to
// integer keys, fine enough that few collide, and radix sorted; only rows that share a key are
// then compared exactly.
#include "kernels/ranking.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/box.hpp"
#include "kernels/machine.hpp"

namespace bw {
namespace {

// Key in the high half, row in the low half.
using Entry = uint64_t;

std::pair<double, double> range_of(const double* scores, size_t count) {
    // Four independent chains, since each minimum must wait for the one before it.
    double low[4], high[4];
    std::fill_n(low, 4, scores[count - 1]);
    std::fill_n(high, 4, scores[count - 1]);
    for (size_t i = 0; i < count; i += 4) {
        for (size_t lane = 0; lane < 4; ++lane) {
            const double score = scores[std::min(i + lane, count - 1)];
            low[lane] = smaller(low[lane], score);
            high[lane] = larger(high[lane], score);
        }
    }
    return {*std::min_element(low, low + 4), *std::max_element(high, high + 4)};
}

// Maps 0 to 1 onto 0 to 3, in order. Most of a detector's candidates score next to nothing, so the
// low end is stretched.
double stretched(double share) { return share + smaller(share * 64, 1) + smaller(share * 2048, 1); }

template <int kBits, int kPasses>
void radix_rank(const double* scores, size_t count, uint32_t* order) {
    constexpr uint32_t kDigits = 1u << kBits;
    constexpr double kLastKey = double((uint64_t(1) << (kBits * kPasses)) - 1);

    const auto [low, high] = range_of(scores, count);
    const double scale = 1 / (high - low);
    const bool spread = scale > 0 && std::isfinite(scale);

    const auto memory = uninitialised<Entry>(2 * count);
    Entry *from = memory.get(), *to = from + count;
    uint32_t starts[kPasses][kDigits] = {};
    uint32_t* const keys = order;  // It is free until the end.
    if (!spread) std::fill_n(keys, count, 0);
    for (size_t row = 0; spread && row < count; ++row) {
        keys[row] = int32_t((3 - stretched((scores[row] - low) * scale)) * (kLastKey / 3));
    }
    for (size_t i = 0; i < count; ++i) {
        const size_t row = count - 1 - i;  // Backwards: a stable sort then puts later rows first.
        const uint32_t key = keys[row];
        from[i] = Entry(key) << 32 | row;
        for (int pass = 0; pass < kPasses; ++pass) ++starts[pass][(key >> pass * kBits) % kDigits];
    }
    uint32_t totals[kPasses] = {};
    for (uint32_t digit = 0; digit < kDigits; ++digit) {
        for (int pass = 0; pass < kPasses; ++pass) {
            totals[pass] += std::exchange(starts[pass][digit], totals[pass]);
        }
    }
    for (int pass = 0; pass < kPasses; ++pass, std::swap(from, to)) {
        for (size_t i = 0; i < count; ++i) {
            to[starts[pass][(from[i] >> (32 + pass * kBits)) % kDigits]++] = from[i];
        }
    }

    for (size_t i = 0; i < count; ++i) order[i] = uint32_t(from[i]);
    const auto before = [&](uint32_t a, uint32_t b) {
        return scores[a] != scores[b] ? scores[a] > scores[b] : a > b;
    };
    for (size_t i = 1; i < count; ++i) {
        if ((from[i] ^ from[i - 1]) >> 32) continue;
        const size_t first = i - 1;
        while (i < count && !((from[i] ^ from[first]) >> 32)) ++i;
        if (i - first == 2) {
            if (before(order[first + 1], order[first])) std::swap(order[first], order[first + 1]);
        } else if (!std::is_sorted(order + first, order + i, before)) {
            std::sort(order + first, order + i, before);
        }
    }
}

}  // namespace

BW_MULTIVERSION void rank_by_score(const double* scores, size_t count, uint32_t* order) {
    if (count == 0) return;
    // Each size gets at least 16 keys per row.
    if (count <= 256) return radix_rank<6, 2>(scores, count, order);
    if (count <= 4096) return radix_rank<8, 2>(scores, count, order);
    if (count <= 32768) return radix_rank<11, 2>(scores, count, order);
    radix_rank<10, 3>(scores, count, order);
}

}  // namespace bw
