// Reads COCO's records from JSON text straight into numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/packed_shape.hpp"

namespace bw {

// What a record does not have is NaN.
struct BoxRecord {
    double image_id, category_id, bbox[4], score, area, iscrowd;
};

struct BoxList {
    size_t records = 0, bytes = 0;
    std::vector<PackedShape> shapes;  // One for each record, up to the last that has a shape.
    std::vector<double> coordinates;
    std::vector<int64_t> ring_starts{0};  // In the coordinates, with the last ring's end.
    std::vector<uint8_t> letters;         // Of RLE strings. Their runs are not checked.
    std::vector<int64_t> counts;          // Of RLE lists. Nor are these.
};

// Reads the JSON list that `text` starts with. Other keys are passed over. It declines, with 0
// bytes, anything unusual: bad JSON, text in place of a number, a missing id, a ring of fewer than
// three points, an RLE with keys of its own, a turned box. Only a record with an RLE may lack its
// bbox.
BoxList read_coco_boxes(std::string_view text, BoxRecord* out, size_t capacity);

}  // namespace bw
