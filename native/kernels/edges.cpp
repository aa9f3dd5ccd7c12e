#include "kernels/edges.hpp"

#include <algorithm>
#include <cmath>

namespace bw {
namespace {

// An edge nearer to the border than this has no room for both of its sides.
constexpr float kBorder = 2.0f;

// Bilinear. Beyond the outermost pixel centres, the border repeats.
inline float sample(const GreyImage& image, float x, float y) {
    x = std::min(std::max(0.0f, x - 0.5f), float(image.width - 1));
    y = std::min(std::max(0.0f, y - 0.5f), float(image.height - 1));
    const int column = std::min(int(x), image.width - 2);
    const int row = std::min(int(y), image.height - 2);
    const float* above = image.pixels + ptrdiff_t(row) * image.width + column;
    const float* below = above + image.width;
    const float top = above[0] + (x - float(column)) * (above[1] - above[0]);
    const float bottom = below[0] + (x - float(column)) * (below[1] - below[0]);
    return top + (y - float(row)) * (bottom - top);
}

struct Reading {
    float offset = 0, rise = 0, slant = 0;
};

Reading read_edge(const GreyImage& image, const Edge& edge, int reach) {
    // A peak needs a rise on each side, and a rise needs a sample on each side.
    const int middle = reach + 2;
    float profile[2 * kMaxEdgeReach + 5];
    for (int i = 0; i <= 2 * middle; ++i) {
        const float step = float(i - middle);
        profile[i] = sample(image, edge.x + step * edge.normal_x, edge.y + step * edge.normal_y);
    }
    const auto rise_at = [&](int i) { return 0.5f * (profile[i + 1] - profile[i - 1]); };

    int best = -1;
    float best_merit = 0;
    for (int i = middle - reach; i <= middle + reach; ++i) {
        const float rise = rise_at(i);
        const bool is_peak = (rise >= rise_at(i - 1)) & (rise > rise_at(i + 1));
        const float distance = float(i - middle) / float(reach);
        const float merit = is_peak ? rise / (1 + distance * distance) : 0;
        best = merit > best_merit ? i : best;
        best_merit = std::max(best_merit, merit);
    }
    if (best < 0) return {};

    // The top of the parabola through the peak and its neighbours.
    const float rise = rise_at(best);
    const float drop_before = rise - rise_at(best - 1);
    const float drop_after = rise - rise_at(best + 1);
    const float offset =
        float(best - middle) + 0.5f * (drop_before - drop_after) / (drop_before + drop_after);
    const float x = edge.x + offset * edge.normal_x;
    const float y = edge.y + offset * edge.normal_y;
    const float slant = 0.5f * (sample(image, x - edge.normal_y, y + edge.normal_x) -
                                sample(image, x + edge.normal_y, y - edge.normal_x));
    return {offset, rise, slant};
}

}  // namespace

void read_edges(const GreyImage& image, const Edge* edges, size_t count, const double* matrix,
                int reach, const EdgeReadings& out) {
    const double* to_x = matrix;
    const double* to_y = matrix + 3;
    const double unscale = 1 / std::hypot(to_x[0], to_x[1]);
    for (size_t i = 0; i < count; ++i) {
        const Edge& edge = edges[i];
        const Edge placed = {float(to_x[0] * edge.x + to_x[1] * edge.y + to_x[2]),
                             float(to_y[0] * edge.x + to_y[1] * edge.y + to_y[2]),
                             float((to_x[0] * edge.normal_x + to_x[1] * edge.normal_y) * unscale),
                             float((to_y[0] * edge.normal_x + to_y[1] * edge.normal_y) * unscale)};
        const bool in_view = placed.x >= kBorder && placed.x <= float(image.width) - kBorder &&
                             placed.y >= kBorder && placed.y <= float(image.height) - kBorder;
        const Reading reading = in_view ? read_edge(image, placed, reach) : Reading{0, -1, 0};
        out.offset[i] = reading.offset;
        out.rise[i] = reading.rise;
        out.slant[i] = reading.slant;
    }
}

}  // namespace bw
