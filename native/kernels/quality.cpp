#include "kernels/quality.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <vector>

#include "kernels/bayer.hpp"
#include "kernels/machine.hpp"

namespace bw {
namespace {

// Patches are read in batches, so that the same step can be taken on many lines at once.
constexpr int kBatch = 32;
constexpr int kLines = kBatch * kDirections;
constexpr int64_t kPixelsPerPatch = 400, kFewestBatches = 16;
// Memory is asked for so many patches before it is read.
constexpr int kAhead = 2;

// 2^32 over the plastic number and over its square. Their multiples fill a square evenly.
constexpr uint32_t kStepAcross = 3242174889u, kStepDown = 2447445414u;

// Sixteen bins to a level of an 8-bit image.
constexpr int kTopBin = 255 * 16;

// The roughness that `noise_of` picks in pure Gaussian noise with a sigma of 1.
constexpr double kRoughnessOfUnitNoise = 16.8;
// Noise alone seldom makes a step of more sigmas than this, so that much of a step is no edge.
constexpr double kNoiseStepInSigmas = 3.5;

// Asks for memory that will be read once. A large frame would push all else out of the cache.
inline void prefetch_once([[maybe_unused]] const void* address) {
#ifdef __GNUC__
    __builtin_prefetch(address, 0, 0);
#endif
}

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

// Stands in the place of a number of channels, for a raw Bayer frame.
constexpr int kRaw = 0;

// The top left corner of a patch or a spot.
struct Corner {
    int x, y;
};

template <class T>
const T* pixel_at(const Picture<T>& picture, Corner corner) {
    return picture.pixels + corner.y * picture.row_stride + ptrdiff_t(corner.x) * picture.channels;
}

// The patches are read in the order of memory, which is much faster.
std::vector<Corner> corners_of(int width, int height, size_t count) {
    constexpr int last = kPatchSide - 1, bands = 256;
    std::array<size_t, bands + 1> starts = {};
    for (uint32_t patch = 0; patch < count; ++patch) ++starts[(patch * kStepDown >> 24) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<Corner> corners(count + kAhead, Corner{0, 0});
    for (uint32_t patch = 0; patch < count; ++patch) {
        const int x = int(uint64_t(patch * kStepAcross) * (width - last) >> 32);
        const int y = int(uint64_t(patch * kStepDown) * (height - last) >> 32);
        corners[starts[patch * kStepDown >> 24]++] = {x, y};
    }
    return corners;
}

// The sums of a sample of pixels, from which colour is read.
struct Colours {
    int64_t red = 0, blue = 0, all = 0, highest = 0, spread = 0;

    void add(int32_t r, int32_t g, int32_t b) {
        red += r;
        blue += b;
        all += r + g + b;
        highest += std::max({r, g, b});
        spread += std::max({r, g, b}) - std::min({r, g, b});
    }
};

template <int Channels, class T>
void read_batch(const Picture<T>& picture, const Corner* corners, Batch& grey, Colours& colours) {
    const ptrdiff_t down = picture.row_stride;
    constexpr int middle = kPatchSide / 2, last = kPatchSide - 1;
    for (int patch = 0; patch < kBatch; ++patch) {
        const T* corner = pixel_at(picture, corners[patch]);
        const T* next = pixel_at(picture, corners[patch + kAhead]);
        for (int i = 0; i < kPatchSide; ++i) {
            const T* row = corner + i * down;
            prefetch_once(next + i * down);
            prefetch_once(next + i * down + last * Channels);
            grey[i][patch] = grey_at<Channels>(corner + middle * down + i * Channels);
            grey[i][kBatch + patch] = grey_at<Channels>(row + middle * Channels);
            grey[i][2 * kBatch + patch] = grey_at<Channels>(row + i * Channels);
            grey[i][3 * kBatch + patch] = grey_at<Channels>(row + (last - i) * Channels);
        }
        if constexpr (Channels == 3) {
            for (const T* row : {corner, corner + last * down}) {
                for (const T* pixel : {row, row + last * Channels}) {
                    colours.add(pixel[0], pixel[1], pixel[2]);
                }
            }
        }
    }
}

// Each patch is developed by itself. Its rows are copied an odd distance apart, so that every other
// value is green throughout, and one loop does them all.
template <class T>
BW_MULTIVERSION void read_raw_batch(const Picture<T>& raw, const Corner* corners, Batch& grey,
                                    Colours& colours) {
    constexpr int middle = kPatchSide / 2, last = kPatchSide - 1, down = kPatchSide + 3;
    constexpr int values = 320;  // The patch's rows, rounded up to whole vectors.
    static_assert(down % 2 == 1 && values >= kPatchSide * down);
    T window[values + 2 * down + 2] = {}, odd[values + 1];
    std::conditional_t<sizeof(T) == 1, uint16_t, int32_t> developed[values];
    for (int i = 0; i <= values; ++i) odd[i] = T(i & 1);
    const T* first = window + down + 1;
    for (int patch = 0; patch < kBatch; ++patch) {
        const int x = corners[patch].x, y = corners[patch].y;
        const T* next = pixel_at(raw, corners[patch + kAhead]);
        for (int i = 0; i < kPatchSide; ++i) {
            prefetch(next + i * raw.row_stride);
            prefetch(next + i * raw.row_stride + last);
        }
        copy_with_margin(raw, x, y, kPatchSide, kPatchSide, window, down);
        const T* is_green = odd + is_green_at(raw, x, y);
        for (int i = 0; i < values; ++i) {
            const Developed<T> pixel = develop_pixel(first + i, down, is_green[i] != 0);
            developed[i] = pixel.own + 2 * pixel.green + pixel.other;
        }
        for (int i = 0; i < kPatchSide; ++i) {
            grey[i][patch] = developed[middle * down + i];
            grey[i][kBatch + patch] = developed[i * down + middle];
            grey[i][2 * kBatch + patch] = developed[i * down + i];
            grey[i][3 * kBatch + patch] = developed[i * down + last - i];
        }
        for (const int row : {0, last}) {
            const bool has_red = row_has_red(raw, y + row);
            for (const int i : {row * down, row * down + last}) {
                const Developed<T> pixel = develop_pixel(first + i, down, is_green[i] != 0);
                colours.add(has_red ? pixel.own : pixel.other, pixel.green,
                            has_red ? pixel.other : pixel.own);
            }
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
Quality measure(const Picture<T>& picture, int32_t white, int most_patches) {
    const int64_t wanted = int64_t(picture.width) * picture.height / (kPixelsPerPatch * kBatch);
    const int64_t most = std::max<int64_t>(most_patches / kBatch, kFewestBatches);
    std::vector<Lines> batches(size_t(std::clamp(wanted, kFewestBatches, most)));
    std::vector<int32_t> quietest;
    quietest.reserve(batches.size() * kBatch);
    const auto corners = corners_of(picture.width, picture.height, batches.size() * kBatch);
    Histogram histogram(white);
    Colours colours;
    size_t clipped = 0, over_white = 0;
    Batch grey;
    for (Lines& lines : batches) {
        if constexpr (Channels == kRaw) {
            read_raw_batch(picture, &corners[quietest.size()], grey, colours);
        } else {
            read_batch<Channels>(picture, &corners[quietest.size()], grey, colours);
        }
        summarize(grey, lines);
        // The ends of the diagonals are the corners of the patches.
        for (int line = 2 * kBatch; line < kLines; ++line) {
            histogram.add(grey[0][line]);
            histogram.add(grey[kPatchSide - 1][line]);
            over_white += grey[0][line] > white;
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

    Quality quality;
    quality.brightness = histogram.level(850);
    quality.black_level = histogram.level(5);
    quality.contrast = histogram.level(995) - quality.black_level;
    const double sigma = noise_of(quietest, clipped);
    quality.noise = sigma / white;
    // Rounding to 8 bits makes steps of one level in the smoothest slope.
    const double by_noise = kNoiseStepInSigmas * sigma, by_rounding = white / 255.0;
    const double squared_allowance = by_noise * by_noise + by_rounding * by_rounding;
    for (int direction = 0; direction < kDirections; ++direction) {
        quality.sharpness[direction] = sharpness_of(batches, direction, squared_allowance);
    }
    quality.red = colours.all ? double(colours.red) / colours.all : 1.0 / 3;
    quality.blue = colours.all ? double(colours.blue) / colours.all : 1.0 / 3;
    quality.saturation = colours.all ? double(colours.spread) / colours.highest : 0;
    quality.over_white = double(over_white) / (2 * quietest.size());
    return quality;
}

// The spots of three neighbouring columns lie a third of a row apart, so that together they read
// more of the image's rows.
template <class T>
Corner spot_at(const Picture<T>& picture, const double* matrix, int row, int column) {
    const double down = row + (column % 3 - 1) / 3.0;
    const double x = matrix[0] * column + matrix[1] * down + matrix[2] - kSpotWidth / 2;
    const double y = matrix[3] * column + matrix[4] * down + matrix[5] - 1;
    return {int(std::clamp<double>(x, 0, picture.width - kSpotWidth)),
            int(std::clamp<double>(y, 0, picture.height - 2))};
}

// Writes a raw picture's spot as two rows of RGB.
template <class T>
void develop_spot(const Picture<T>& raw, Corner spot, T* out) {
    constexpr int down = kSpotWidth + 2;
    T window[4 * down];
    copy_with_margin(raw, spot.x, spot.y, kSpotWidth, 2, window, down);
    for (int row = 0; row < 2; ++row) {
        const int red = row_has_red(raw, spot.y + row) ? 0 : 2;
        const int green_column = is_green_at(raw, spot.x, spot.y + row) ? 0 : 1;
        for (int pair = 0; pair < kSpotWidth; pair += 2) {
            for (const bool is_green : {true, false}) {
                const int x = pair + (is_green ? green_column : 1 - green_column);
                const T* at = window + (row + 1) * down + 1 + x;
                const Developed<T> pixel = develop_pixel(at, down, is_green);
                T* rgb = out + (row * kSpotWidth + x) * 3;
                rgb[red] = pixel.own;
                rgb[1] = pixel.green;
                rgb[2 - red] = pixel.other;
            }
        }
    }
}

// Up to kBatch spots are summed up side by side. The planes of `out` lie `plane` apart.
template <int Channels, class T>
BW_MULTIVERSION void read_spot_batch(const Picture<T>& picture, int32_t white,
                                     const Corner* spots, int count, float* out, size_t plane) {
    int32_t grey[2][kSpotWidth][kBatch] = {}, red[kBatch] = {}, blue[kBatch] = {};
    for (int spot = 0; spot < count; ++spot) {
        const T* first = pixel_at(picture, spots[spot]);
        ptrdiff_t down = picture.row_stride;
        T developed[2 * kSpotWidth * 3];
        if (Channels == 3 && picture.is_raw()) {
            develop_spot(picture, spots[spot], developed);
            first = developed;
            down = kSpotWidth * 3;
        }
        for (int row = 0; row < 2; ++row) {
            const T* pixel = first + row * down;
            for (int i = 0; i < kSpotWidth; ++i, pixel += Channels) {
                grey[row][i][spot] = grey_at<Channels>(pixel);
                if constexpr (Channels == 3) {
                    red[spot] += 4 * pixel[0];
                    blue[spot] += 4 * pixel[2];
                }
            }
        }
    }
    // Detail is read between the sums of half rows, in which a sensor's noise counts for little.
    int32_t halves[2][2][kBatch] = {}, midtones[kBatch] = {};
    const int32_t dark = white / 8, bright = white - dark;
    for (int i = 0; i < kSpotWidth; ++i) {
        const int half = 2 * i / kSpotWidth;
        for (int spot = 0; spot < kBatch; ++spot) {
            const int32_t upper = grey[0][i][spot];
            halves[0][half][spot] += upper;
            halves[1][half][spot] += grey[1][i][spot];
            midtones[spot] += (upper > dark) & (upper < bright);
        }
    }
    const float per_pixel = 1.0f / (2 * kSpotWidth * white);
    for (int spot = 0; spot < count; ++spot) {
        const int32_t a = halves[0][0][spot], b = halves[0][1][spot];
        const int32_t c = halves[1][0][spot], d = halves[1][1][spot], sum = a + b + c + d;
        const float across = float(std::abs(a - b) + std::abs(c - d)), down = float(a + b - c - d);
        out[kGrey * plane + spot] = sum * per_pixel;
        out[kDetail * plane + spot] = std::sqrt(across * across + down * down) * 2 * per_pixel;
        out[kRed * plane + spot] = (Channels == 3 ? red[spot] : sum) * per_pixel;
        out[kBlue * plane + spot] = (Channels == 3 ? blue[spot] : sum) * per_pixel;
        out[kMidtones * plane + spot] = midtones[spot] * (1.0f / kSpotWidth);
    }
}

// The sum of the three by three spots from each place on, in a plane that is padded by `reach`.
class CellSums {
public:
    CellSums(const uint8_t* plane, int rows, int columns, int reach)
        : reach_(reach), width_(columns + 2 * reach), sums_(size_t(rows + 2 * reach) * width_) {
        for (int y = 0; y < rows + 2 * reach; ++y) {
            const uint8_t* row = plane + std::clamp(y - reach, 0, rows - 1) * columns;
            float* padded = &sums_[size_t(y) * width_];
            std::fill_n(padded, reach, row[0]);
            std::copy_n(row, columns, padded + reach);
            std::fill_n(padded + reach + columns, reach, row[columns - 1]);
        }
        for (const size_t step : {size_t(1), size_t(width_)}) {
            for (size_t i = 0; i + 2 * step < sums_.size(); ++i) {
                sums_[i] += sums_[i + step] + sums_[i + 2 * step];
            }
        }
    }

    const float* at(int row, int column, Shift shift) const {
        const int y = kSpotsPerCell * row + reach_ + shift.down;
        return &sums_[size_t(y) * width_ + kSpotsPerCell * column + reach_ + shift.across];
    }

private:
    int reach_, width_;
    std::vector<float> sums_;
};

constexpr float kPerSpot = 1.0f / (kSpotsPerCell * kSpotsPerCell);

// Among equally good shifts, the first wins.
BW_MULTIVERSION Shift best_shift(const CellSums& grey, const float* usual, int rows, int columns,
                                 int reach) {
    const int count = 2 * reach + 1;
    std::vector<double> sums(count), squares(count);
    Shift best = {};
    double least = INFINITY;
    for (int down = -reach; down <= reach; ++down) {
        std::fill(sums.begin(), sums.end(), 0);
        std::fill(squares.begin(), squares.end(), 0);
        for (int row = 0; row < rows; ++row) {
            for (int column = 0; column < columns; ++column) {
                const float* shifted = grey.at(row, column, {down, -reach});
                for (int i = 0; i < count; ++i) {
                    const double difference = shifted[i] * kPerSpot - usual[row * columns + column];
                    sums[i] += difference;
                    squares[i] += difference * difference;
                }
            }
        }
        for (int i = 0; i < count; ++i) {
            const double spread = squares[i] - sums[i] * sums[i] / (rows * columns);
            if (spread < least) least = spread, best = {down, i - reach};
        }
    }
    return best;
}

}  // namespace

Shift align_cells(const uint8_t* thumbnail, const float* usual, int rows, int columns, int reach,
                  float* cells) {
    const int spot_rows = kSpotsPerCell * rows, spot_columns = kSpotsPerCell * columns;
    Shift shift = {};
    for (int plane = 0; plane < kPlanes; ++plane, thumbnail += spot_rows * spot_columns) {
        const CellSums sums(thumbnail, spot_rows, spot_columns, reach);
        if (plane == 0) shift = best_shift(sums, usual, rows, columns, reach);
        for (int row = 0; row < rows; ++row) {
            for (int column = 0; column < columns; ++column) {
                *cells++ = *sums.at(row, column, shift) * kPerSpot;
            }
        }
    }
    return shift;
}

template <class T>
Quality measure_quality(const Picture<T>& picture, int white, int most_patches) {
    if (picture.is_raw()) return measure<kRaw>(picture, 4 * white, most_patches);
    const auto measure_any = picture.channels == 1 ? measure<1, T> : measure<3, T>;
    return measure_any(picture, 4 * white, most_patches);
}

template <class T>
void read_spots(const Picture<T>& picture, int white, const double* matrix, int rows, int columns,
                float* out) {
    std::vector<Corner> spots;
    spots.reserve(size_t(rows) * columns);
    for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < columns; ++column) {
            spots.push_back(spot_at(picture, matrix, row, column));
        }
    }
    const bool is_grey = picture.channels == 1 && !picture.is_raw();
    const auto read = is_grey ? read_spot_batch<1, T> : read_spot_batch<3, T>;
    for (size_t first = 0; first < spots.size(); first += kBatch) {
        const size_t end = std::min(first + kBatch, spots.size());
        for (size_t next = end; next < std::min(end + kBatch, spots.size()); ++next) {
            const T* upper = pixel_at(picture, spots[next]);
            for (const T* row : {upper, upper + picture.row_stride}) {
                prefetch_once(row);
                prefetch_once(row + (kSpotWidth - 1) * picture.channels);
            }
        }
        read(picture, 4 * white, &spots[first], int(end - first), out + first, spots.size());
    }
}

template Quality measure_quality(const Picture<uint8_t>&, int, int);
template Quality measure_quality(const Picture<uint16_t>&, int, int);
template void read_spots(const Picture<uint8_t>&, int, const double*, int, int, float*);
template void read_spots(const Picture<uint16_t>&, int, const double*, int, int, float*);

}  // namespace bw
