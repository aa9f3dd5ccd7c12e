// Reads COCO's records from JSON text straight into numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bw {

// What a record does not have is NaN.
struct BoxRecord {
    double image_id, category_id, bbox[4], score, area, iscrowd;
};

// A stretch that belongs to one record.
struct Span {
    int64_t record, start, end;
};

struct BoxList {
    size_t records = 0, bytes = 0;
    std::vector<double> coordinates;
    std::vector<Span> rings;  // Of the coordinates.
    std::vector<Span> rles;   // Of the text. Each is a JSON object, whose content is not checked.
};

// Reads the JSON list that `text` starts with. Other keys are passed over. It declines, with 0
// bytes, anything unusual: bad JSON, text in place of a number, a missing id, a ring of fewer than
// three points. Only a record with an RLE may lack its bbox.
BoxList read_coco_boxes(std::string_view text, BoxRecord* out, size_t capacity);

}  // namespace bw
