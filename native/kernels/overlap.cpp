#include <utility>

#include "kernels/boxes.hpp"
#include "kernels/grid_index.hpp"
#include "kernels/machine.hpp"

namespace bw {

BW_MULTIVERSION void overlap_matrix(const Box* a, size_t rows, const Box* b, size_t columns,
                                    bool over_smaller, double* out) {
    for (size_t row = 0; row < rows; ++row, out += columns) {
        const Box box = a[row];
        if (over_smaller) {
            for (size_t i = 0; i < columns; ++i) out[i] = intersection_over_smaller(box, b[i]);
        } else {
            for (size_t i = 0; i < columns; ++i) out[i] = iou(box, b[i]);
        }
    }
}

BW_MULTIVERSION std::vector<Pair> close_pairs(const Box* a, size_t rows, const Box* b,
                                              size_t columns, double least) {
    GridIndex index(b, columns, least);
    for (uint32_t row = 0; row < columns; ++row) {
        if (b[row].has_area()) index.insert(b[row], 0, row);
    }
    std::vector<Pair> pairs;
    std::vector<size_t> last_met(columns, rows);
    for (size_t row = 0; row < rows; ++row) {
        if (!a[row].has_area()) continue;
        const size_t first = pairs.size();
        index.any_near(a[row], 0, [&](uint32_t other) {
            if (std::exchange(last_met[other], row) == row) return false;
            const double overlap = iou(a[row], b[other]);
            if (overlap >= least) pairs.push_back({double(row), double(other), overlap});
            return false;
        });
        std::sort(pairs.begin() + first, pairs.end(), [](Pair p, Pair q) { return p.b < q.b; });
    }
    return pairs;
}

}  // namespace bw
