#include "kernels/boxes.hpp"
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

}  // namespace bw
