#include <utility>

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#endif

#include "kernels/machine.hpp"
#include "kernels/masks.hpp"

namespace bw {
namespace {

// Bit i is set where byte i is not 0, for up to 64 bytes.
uint64_t as_bits(const uint8_t* bytes, int32_t count) {
    uint64_t bits = 0;
#if defined(__SSE2__) || defined(_M_X64)
    const auto sixteen = [&](int32_t at) {
        const __m128i block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + at));
        const int zeros = _mm_movemask_epi8(_mm_cmpeq_epi8(block, _mm_setzero_si128()));
        return uint64_t(zeros ^ 0xffff) << at;
    };
    if (count >= 16) {
        const int32_t last = count - 16;  // Blocks overlap rather than read past the end.
        return sixteen(0) | sixteen(std::min(16, last)) | sixteen(std::min(32, last)) |
               sixteen(last);
    }
#endif
    for (int32_t i = 0; i < count; ++i) bits |= uint64_t(bytes[i] != 0) << i;
    return bits;
}

// For column-major memory: a run starts or ends where a pixel differs from the one above it.
void encode_by_columns(const DensePlane& plane, const Crop& crop, MaskBuilder& out) {
    for (int32_t x = 0; x < crop.width; ++x) {
        const uint8_t* column = plane.origin + x * plane.column_stride;
        uint64_t carry = 0;
        int32_t top = 0;
        for (int32_t at = 0; at <= crop.height; at += 64) {
            const uint64_t bits = as_bits(column + at, std::min(64, crop.height - at));
            for (uint64_t edges = bits ^ (bits << 1 | carry); edges; edges &= edges - 1) {
                const int bit = lowest_bit(edges);
                if (!(bits >> bit & 1)) out.add({crop.x + x, crop.y + top, crop.y + at + bit});
                top = at + bit;
            }
            carry = bits >> 63;
        }
    }
}

// For any other memory: it is read in its own order, and only the runs are turned into columns.
void encode_by_rows(const DensePlane& plane, const Crop& crop, MaskBuilder& out) {
    const int32_t width = crop.width, height = crop.height;
    std::vector<uint8_t> gathered(width);
    std::vector<uint64_t> above(width / 64 + 1);
    const auto open_since = uninitialised<int32_t>(width);
    std::vector<Run> closed;
    closed.reserve(2 * size_t(width));
    for (int32_t y = 0; y <= height; ++y) {
        const uint8_t* line = gathered.data();
        if (y == height) {
            std::fill(gathered.begin(), gathered.end(), 0);  // A blank row closes every run.
        } else if (plane.column_stride == 1) {
            line = plane.origin + y * plane.row_stride;
        } else {
            const uint8_t* first = plane.origin + y * plane.row_stride;
            for (int32_t x = 0; x < width; ++x) gathered[x] = first[x * plane.column_stride];
        }
        // The rows of a crop lie too far apart for the processor to fetch ahead by itself.
        const bool fetch = plane.column_stride == 1 && y + 8 < height;
        const uint8_t* ahead = fetch ? line + 8 * plane.row_stride : line;
        prefetch(ahead + width - 1);
        for (int32_t at = 0; at < width; at += 64) {
            prefetch(ahead + at);
            const uint64_t bits = as_bits(line + at, std::min(64, width - at));
            const uint64_t before = std::exchange(above[at / 64], bits);
            if (bits == before) continue;
            for (uint64_t starts = bits & ~before; starts; starts &= starts - 1) {
                open_since[at + lowest_bit(starts)] = y;
            }
            for (uint64_t ends = before & ~bits; ends; ends &= ends - 1) {
                const int32_t x = at + lowest_bit(ends);
                closed.push_back({crop.x + x, crop.y + open_since[x], crop.y + y});
            }
        }
    }
    out.make_room(closed.size());
    out.runs.resize(out.runs.size() + closed.size());
    sort_by_column(closed, crop.x, width, out.runs.data() + out.starts.back());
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
