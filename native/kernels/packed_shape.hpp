// Where one record's segmentation lies among a whole file's. masks/packed_shapes.py has the twin.
#pragma once

#include <cstdint>

namespace bw {

struct PackedShape {
    enum Kind : int64_t { kNone, kRings, kLetters, kCounts };

    Kind kind = kNone;
    int64_t start = 0, end = 0;       // In the rings, the letters or the counts.
    int64_t width = -1, height = -1;  // Of an RLE that states them.
};

}  // namespace bw
