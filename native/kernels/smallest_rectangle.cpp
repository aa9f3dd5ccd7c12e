#include <vector>

#include "kernels/oriented.hpp"

namespace bw {
namespace {

// A hull with more edges than this is so round that some of them will do, in bounded time.
constexpr size_t kMostDirections = 4096;

// Andrew's monotone chain. The first point comes again at the end.
std::vector<Point2> closed_hull(std::vector<Point2> points) {
    std::sort(points.begin(), points.end(),
              [](Point2 a, Point2 b) { return a.x < b.x || (a.x == b.x && a.y < b.y); });
    std::vector<Point2> hull;
    hull.reserve(points.size() + 2);
    const auto extend = [&](Point2 point, size_t fixed) {
        while (hull.size() > fixed && turn(hull[hull.size() - 2], hull.back(), point) <= 0) {
            hull.pop_back();
        }
        hull.push_back(point);
    };
    for (const Point2& point : points) extend(point, 1);
    const size_t first_half = hull.size();
    for (size_t i = points.size() - 1; i--;) extend(points[i], first_half);
    return hull;
}

}  // namespace

// One side of the best rectangle lies on an edge of the hull. Each edge is tried against every
// point: rotating calipers would be quicker, but rounding can stop them short.
Rectangle smallest_rectangle(const Point2* points, size_t count) {
    if (count == 0) return {};
    const std::vector<Point2> hull = closed_hull({points, points + count});
    const Point2 origin = hull[0];
    Rectangle best = {origin.x, origin.y, 0, 0, 0};
    for (size_t i = 0; i + 1 < hull.size(); i += hull.size() / kMostDirections + 1) {
        const Point2 edge = hull[i + 1] - hull[i];
        const double size = std::hypot(edge.x, edge.y);
        if (size == 0) continue;
        const Point2 unit = {edge.x / size, edge.y / size};
        Box reach = {0, 0, 0, 0};
        for (const Point2& point : hull) {
            const Point2 arm = point - origin;
            const double along = arm.x * unit.x + arm.y * unit.y;
            const double across = arm.y * unit.x - arm.x * unit.y;
            reach = {smaller(reach.x1, along), smaller(reach.y1, across), larger(reach.x2, along),
                     larger(reach.y2, across)};
        }
        const double length = larger(reach.width(), reach.height());
        const double least = best.length * best.width;
        const bool is_tie = std::abs(reach.area() - least) <= 1e-12 * length * length;
        if (best.length > 0 && (is_tie ? length <= best.length : reach.area() > least)) continue;
        const double along = (reach.x1 + reach.x2) / 2, across = (reach.y1 + reach.y2) / 2;
        const bool is_along = reach.width() >= reach.height();
        best = {origin.x + along * unit.x - across * unit.y,
                origin.y + along * unit.y + across * unit.x, length,
                smaller(reach.width(), reach.height()),
                is_along ? std::atan2(unit.y, unit.x) : std::atan2(unit.x, -unit.y)};
    }
    return best;
}

}  // namespace bw
