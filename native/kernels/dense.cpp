#include "kernels/machine.hpp"
#include "kernels/masks.hpp"

namespace bw {
namespace {

uint64_t word_at(const uint8_t* bytes) {
    uint64_t word;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

// Calls `changed(i)` wherever one of two lines of pixels is set and the other is not.
template <class Changed>
void compare_lines(const uint8_t* a, const uint8_t* b, int32_t size, Changed changed) {
    const auto check = [&](int32_t from, int32_t to) {
        for (int32_t i = from; i < to; ++i) {
            if (!a[i] != !b[i]) changed(i);
        }
    };
    const auto check_word = [&](int32_t at, int skipped_bytes) {
        constexpr uint64_t kLow = 0x7f7f7f7f7f7f7f7f;  // Any set bit of a byte carries to its top.
        const uint64_t p = word_at(a + at), q = word_at(b + at);
        uint64_t differs = ((((p & kLow) + kLow) | p) ^ (((q & kLow) + kLow) | q)) & ~kLow;
        for (differs &= ~uint64_t(0) << 8 * skipped_bytes; differs; differs &= differs - 1) {
            changed(at + lowest_bit(differs) / 8);
        }
    };
    if (size < 8 || !is_little_endian()) return check(0, size);

    int32_t at = 0;
    for (; at + 64 <= size; at += 64) {  // Nearly all of a line equals the one before it.
        uint64_t differs = 0;
        for (int i = 0; i < 64; i += 8) differs |= word_at(a + at + i) ^ word_at(b + at + i);
        if (!differs) continue;
        for (int i = 0; i < 64; i += 8) check_word(at + i, 0);
    }
    for (; at + 8 <= size; at += 8) check_word(at, 0);
    if (at < size) check_word(size - 8, 8 - (size - at));
}

// For column-major memory: a run starts or ends where a pixel differs from the one above it.
void encode_by_columns(const DensePlane& plane, const Crop& crop, MaskBuilder& out) {
    for (int32_t x = 0; x < crop.width; ++x) {
        const uint8_t* column = plane.origin + x * plane.column_stride;
        int32_t top = 0;
        compare_lines(column, column + 1, crop.height - 1, [&](int32_t y) {
            if (column[y]) out.add({crop.x + x, crop.y + top, crop.y + y + 1});
            top = y + 1;
        });
        if (column[crop.height - 1]) out.add({crop.x + x, crop.y + top, crop.y + crop.height});
    }
}

// For any other memory: it is read in its own order, and only the runs are turned into columns.
void encode_by_rows(const DensePlane& plane, const Crop& crop, MaskBuilder& out) {
    const size_t width = crop.width;
    std::vector<uint8_t> lines(3 * width);  // A blank line, and two to gather strided pixels in.
    std::vector<int32_t> open_since(width, -1);
    std::vector<Run> closed;
    const uint8_t* above = lines.data();
    for (int32_t y = 0; y <= crop.height; ++y) {
        const uint8_t* line = y < crop.height ? plane.origin + y * plane.row_stride : lines.data();
        if (y < crop.height && plane.column_stride != 1) {
            uint8_t* gathered = &lines[(1 + y % 2) * width];
            for (size_t x = 0; x < width; ++x) gathered[x] = line[ptrdiff_t(x) * plane.column_stride];
            line = gathered;
        } else if (y + 8 < crop.height) {  // Rows of a crop lie too far apart for the hardware.
            for (size_t x = 0; x < width + 63; x += 64) {
                prefetch(line + 8 * plane.row_stride + std::min(x, width - 1));
            }
        }
        compare_lines(above, line, crop.width, [&](int32_t x) {
            if (open_since[x] < 0) {
                open_since[x] = y;
            } else {
                closed.push_back({crop.x + x, crop.y + open_since[x], crop.y + y});
                open_since[x] = -1;
            }
        });
        above = line;
    }
    out.make_room(closed.size());
    out.runs.resize(out.runs.size() + closed.size());
    sort_by_column(closed, crop.x, crop.width, out.runs.data() + out.starts.back());
}

}  // namespace

BW_MULTIVERSION void encode_dense(const DensePlane& plane, const Crop& crop, MaskBuilder& out) {
    if (crop.width > 0 && crop.height > 0) {
        const bool column_major = plane.row_stride == 1 && plane.column_stride != 1;
        column_major ? encode_by_columns(plane, crop, out) : encode_by_rows(plane, crop, out);
    }
    out.finish_mask();
}

void decode_dense(Mask mask, const Crop& window, bool* out) {
    for (const Run& run : mask) {
        const int64_t x = int64_t(run.x) - window.x;
        if (x < 0 || x >= window.width) continue;
        const int64_t stop = std::min<int64_t>(int64_t(run.bottom) - window.y, window.height);
        for (int64_t y = std::max<int64_t>(int64_t(run.top) - window.y, 0); y < stop; ++y) {
            out[y * window.width + x] = true;
        }
    }
}

void blend(Mask mask, const uint8_t* color, int alpha, int32_t width, int32_t height,
           uint8_t* image) {
    // The three channels are mixed side by side, in 16 bits each of one word.
    const auto spread = [](const uint8_t* p) { return p[0] | p[1] << 16 | uint64_t(p[2]) << 32; };
    const uint64_t added = spread(color) * alpha + 0x008000800080, kept = 256 - alpha;
    const size_t stride = size_t(width) * 3;
    for (const Run& run : mask) {
        if (run.x >= width) break;
        const int32_t stop = std::min(run.bottom, height);
        for (int32_t y = run.top; y < stop; ++y) {
            uint8_t* pixel = image + y * stride + size_t(run.x) * 3;
            const uint64_t mixed = spread(pixel) * kept + added;
            pixel[0] = uint8_t(mixed >> 8);
            pixel[1] = uint8_t(mixed >> 24);
            pixel[2] = uint8_t(mixed >> 40);
        }
    }
}

}  // namespace bw
