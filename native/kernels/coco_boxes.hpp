// Reads COCO's box records from JSON text straight into numbers.
#pragma once

#include <cstddef>
#include <string_view>

namespace bw {

// What a record does not have is NaN.
struct BoxRecord {
    double image_id, category_id, bbox[4], score, area, iscrowd;
};

struct BoxList {
    size_t records, bytes;
};

// Reads the JSON list that `text` starts with. Other keys are passed over. It declines, with 0
// bytes, anything but plain boxes: bad JSON, a mask, text in place of a number, a missing id.
BoxList read_coco_boxes(std::string_view text, BoxRecord* out, size_t capacity);

}  // namespace bw
