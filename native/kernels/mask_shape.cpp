#include "kernels/masks.hpp"

namespace bw {
namespace {

struct Point {
    int64_t x, y;
    Point operator-(const Point& other) const { return {x - other.x, y - other.y}; }
};

int64_t cross(const Point& a, const Point& b) { return a.x * b.y - a.y * b.x; }
int64_t dot(const Point& a, const Point& b) { return a.x * b.x + a.y * b.y; }

// Of the pixel squares' corners. Runs come sorted by x, which is all that a monotone chain needs.
std::vector<Point> convex_hull(Mask mask) {
    std::vector<Point> upper, lower;
    const auto extend = [](std::vector<Point>& chain, Point point, int side) {
        if (!chain.empty() && chain.back().x == point.x) {
            if ((point.y - chain.back().y) * side >= 0) return;
            chain.pop_back();
        }
        while (chain.size() > 1 &&
               side * cross(chain.back() - chain[chain.size() - 2], point - chain.back()) <= 0) {
            chain.pop_back();
        }
        chain.push_back(point);
    };
    for (const Run* run = mask.first; run != mask.last; ++run) {
        const int32_t x = run->x, top = run->top;
        while (run + 1 != mask.last && run[1].x == x) ++run;
        for (const int32_t edge : {x, x + 1}) {
            extend(upper, {edge, top}, 1);
            extend(lower, {edge, run->bottom}, -1);
        }
    }
    upper.insert(upper.end(), lower.rbegin(), lower.rend());
    return upper;
}

}  // namespace

Extent extent_of(Mask mask) {
    if (mask.empty()) return {};
    int32_t top = kMaxSide, bottom = 0;
    int64_t area = 0;
    for (const Run& run : mask) {
        top = std::min(top, run.top);
        bottom = std::max(bottom, run.bottom);
        area += run.bottom - run.top;
    }
    return {{mask.first->x, top, mask.last[-1].x + 1 - mask.first->x, bottom - top}, area};
}

// One side of the best rectangle lies on an edge of the hull. The three corners that touch the
// other sides only ever move forward as that edge goes round (rotating calipers).
void min_area_rectangle(Mask mask, double& length, double& width) {
    length = width = 0;
    const std::vector<Point> hull = convex_hull(mask);
    const auto at = [&](size_t i) { return hull[i % hull.size()]; };
    size_t front = 0, far = 0, back = 0;
    for (size_t i = 0; i < hull.size(); ++i) {
        const Point edge = at(i + 1) - at(i);
        for (front = std::max(front, i + 1); dot(edge, at(front + 1) - at(front)) > 0;) ++front;
        for (far = std::max(far, front); cross(edge, at(far + 1) - at(far)) > 0;) ++far;
        for (back = std::max(back, far); dot(edge, at(back + 1) - at(back)) < 0;) ++back;

        const double unit = std::sqrt(double(dot(edge, edge)));
        const double along = double(dot(edge, at(front) - at(back))) / unit;
        const double over = double(cross(edge, at(far) - at(i))) / unit;
        const double area = along * over, best = length * width;
        const bool tie = std::abs(area - best) <= 1e-12 * best;  // Then the longer one wins.
        if (i == 0 || (tie ? larger(along, over) > length : area < best)) {
            length = larger(along, over), width = smaller(along, over);
        }
    }
}

}  // namespace bw
