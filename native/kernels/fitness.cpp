#include "kernels/fitness.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "kernels/machine.hpp"

namespace bw {
namespace {

// Patches are read in batches, so that the same step can be taken on many lines at once.
constexpr int kBatch = 32;
constexpr int kLines = kBatch * kDirections;
constexpr int64_t kPixelsPerPatch = 400, kFewestBatches = 16, kMostBatches = 128;

// 2^32 over the plastic number and over its square. Their multiples fill a square evenly.
constexpr uint32_t kStepAcross = 3242174889u, kStepDown = 2447445414u;

// Sixteen bins to a level of an 8-bit image.
constexpr int kTopBin = 255 * 16;

// The roughness that `noise_of` picks in pure Gaussian noise with a sigma of 1.
constexpr double kRoughnessOfUnitNoise = 16.8;
// Noise alone seldom makes a step of more sigmas than this, so that much of a step is no edge.
constexpr double kNoiseStepInSigmas = 3.5;

// Grey values are kept as R + 2G + B, which is a whole number.
using Batch = int32_t[kPatchSide][kLines];

// What is kept of a batch. Line `direction * kBatch + patch` belongs to that patch.
struct Lines {
    int32_t height[kLines];     // From the darkest value to the brightest.
    int32_t step[kLines];       // The largest difference between neighbours.
    int32_t roughness[kLines];  // The sum of the absolute second differences.
};

template <int Channels, class T>
int32_t grey_at(const T* pixel) {
    if constexpr (Channels == 1) {
        return 4 * pixel[0];
    } else {
        return pixel[0] + 2 * pixel[1] + pixel[2];
    }
}

template <int Channels, class T>
void read_batch(const Picture<T>& picture, uint32_t first_patch, Batch& grey) {
    const ptrdiff_t down = picture.row_stride;
    constexpr int middle = kPatchSide / 2, last = kPatchSide - 1;
    for (int patch = 0; patch < kBatch; ++patch) {
        const uint32_t number = first_patch + uint32_t(patch);
        const auto x = ptrdiff_t(uint64_t(number * kStepAcross) * (picture.width - last) >> 32);
        const auto y = ptrdiff_t(uint64_t(number * kStepDown) * (picture.height - last) >> 32);
        const T* corner = picture.pixels + y * down + x * Channels;
        for (int i = 0; i < kPatchSide; ++i) {
            const T* row = corner + i * down;
            grey[i][patch] = grey_at<Channels>(corner + middle * down + i * Channels);
            grey[i][kBatch + patch] = grey_at<Channels>(row + middle * Channels);
            grey[i][2 * kBatch + patch] = grey_at<Channels>(row + i * Channels);
            grey[i][3 * kBatch + patch] = grey_at<Channels>(row + (last - i) * Channels);
        }
    }
}

inline int32_t median_of(int32_t a, int32_t b, int32_t c) {
    return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

// Edges are taken after a median of three, since a stuck pixel stays sharp when focus is lost.
BW_MULTIVERSION void summarize(const Batch& grey, Lines& lines) {
    int32_t darkest[kLines], brightest[kLines], before[kLines];
    Lines found = {};
    for (int line = 0; line < kLines; ++line) {
        before[line] = median_of(grey[0][line], grey[1][line], grey[2][line]);
        darkest[line] = before[line];
        brightest[line] = before[line];
    }
    for (int i = 1; i + 1 < kPatchSide; ++i) {
        for (int line = 0; line < kLines; ++line) {
            const int32_t a = grey[i - 1][line], b = grey[i][line], c = grey[i + 1][line];
            const int32_t value = median_of(a, b, c);
            found.roughness[line] += std::abs(a - 2 * b + c);
            found.step[line] = std::max(found.step[line], std::abs(value - before[line]));
            darkest[line] = std::min(darkest[line], value);
            brightest[line] = std::max(brightest[line], value);
            before[line] = value;
        }
    }
    for (int line = 0; line < kLines; ++line) found.height[line] = brightest[line] - darkest[line];
    lines = found;
}

// The grey values of a sample, from which exposure is read.
class Histogram {
public:
    explicit Histogram(int32_t white) : bins_per_value_(double(kTopBin) / white) {}

    void add(int32_t value) {
        ++counts_[std::min(int(value * bins_per_value_ + 0.5), kTopBin)];
        ++total_;
    }

    // The value, as a share of white, that so many thousandths of the sample come before.
    double level(int thousandths) const {
        int bin = 0;
        for (int left = total_ * thousandths / 1000; left >= counts_[bin]; ++bin) {
            left -= counts_[bin];
        }
        return double(bin) / kTopBin;
    }

private:
    double bins_per_value_;
    std::array<int, kTopBin + 1> counts_ = {};
    int total_ = 0;
};

// The sigma of the noise, from the quietest line of each patch, at the lower quartile of patches.
// Patches that are cut off at black or white show no noise, and are passed over. At most four in
// five are, or a defect on a blank part would be all that is left to measure.
double noise_of(std::vector<int32_t>& quietest, size_t clipped) {
    const size_t passed_over = std::min(clipped, quietest.size() * 4 / 5);
    const auto quartile = quietest.begin() + passed_over + (quietest.size() - passed_over) / 4;
    std::nth_element(quietest.begin(), quartile, quietest.end());
    return *quartile / kRoughnessOfUnitNoise;
}

// Steps over heights, each summed as fourth powers, so that strong edges decide and their number
// does not. `squared_allowance` is taken off each squared step.
double sharpness_of(const std::vector<Lines>& batches, int direction, double squared_allowance) {
    double steps = 0, heights = 0;
    for (const Lines& lines : batches) {
        for (int line = direction * kBatch; line < (direction + 1) * kBatch; ++line) {
            const double step = lines.step[line], height = lines.height[line];
            const double squared_step = std::max(step * step - squared_allowance, 0.0);
            steps += squared_step * squared_step;
            heights += (height * height) * (height * height);
        }
    }
    return heights > 0 ? std::sqrt(std::sqrt(steps / heights)) : 0;
}

template <int Channels, class T>
Fitness measure(const Picture<T>& picture, int32_t white) {
    const int64_t wanted = int64_t(picture.width) * picture.height / (kPixelsPerPatch * kBatch);
    std::vector<Lines> batches(size_t(std::clamp(wanted, kFewestBatches, kMostBatches)));
    std::vector<int32_t> quietest;
    quietest.reserve(batches.size() * kBatch);
    Histogram histogram(white);
    size_t clipped = 0;
    Batch grey;
    for (Lines& lines : batches) {
        read_batch<Channels>(picture, uint32_t(quietest.size()), grey);
        summarize(grey, lines);
        // The ends of the diagonals are the corners of the patches.
        for (int line = 2 * kBatch; line < kLines; ++line) {
            histogram.add(grey[0][line]);
            histogram.add(grey[kPatchSide - 1][line]);
        }
        for (int patch = 0; patch < kBatch; ++patch) {
            int32_t least = lines.roughness[patch], most = least;
            for (int line = patch + kBatch; line < kLines; line += kBatch) {
                least = std::min(least, lines.roughness[line]);
                most = std::max(most, lines.roughness[line]);
            }
            const int32_t level = grey[0][patch];
            clipped += most == 0 && (level == 0 || level >= white);
            quietest.push_back(least);
        }
    }

    Fitness fitness;
    fitness.brightness = histogram.level(850);
    fitness.black_level = histogram.level(5);
    fitness.contrast = histogram.level(995) - fitness.black_level;
    const double sigma = noise_of(quietest, clipped);
    fitness.noise = sigma / white;
    // Rounding to 8 bits makes steps of one level in the smoothest slope.
    const double by_noise = kNoiseStepInSigmas * sigma, by_rounding = white / 255.0;
    const double squared_allowance = by_noise * by_noise + by_rounding * by_rounding;
    for (int direction = 0; direction < kDirections; ++direction) {
        fitness.sharpness[direction] = sharpness_of(batches, direction, squared_allowance);
    }
    return fitness;
}

template <class T>
Fitness measure_any(const Picture<T>& picture, int white) {
    return picture.channels == 1 ? measure<1>(picture, 4 * white) : measure<3>(picture, 4 * white);
}

}  // namespace

Fitness measure_fitness(const Picture<uint8_t>& picture, int white) {
    return measure_any(picture, white);
}

Fitness measure_fitness(const Picture<uint16_t>& picture, int white) {
    return measure_any(picture, white);
}

}  // namespace bw
