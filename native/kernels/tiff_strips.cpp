#include <cstring>

#include "kernels/images.hpp"

namespace bw {
namespace {

constexpr unsigned clear_code = 256, end_code = 257, first_free_code = 258, code_count = 4096;
// Some writers go on for a while with a full table. libtiff allows them this many more codes.
constexpr unsigned overrun_allowed = 1024;
// Most strings are no longer than this, and a copy of a fixed size is one instruction.
constexpr size_t short_string = 16;

// Every LZW string has been written before, so the table only says where.
struct Written {
    size_t start, length;
};

// TIFF widens its codes one entry before it has to.
unsigned code_width(unsigned next_code) {
    if (next_code < 511) return 9;
    if (next_code < 1023) return 10;
    return next_code < 2047 ? 11 : 12;
}

}  // namespace

int64_t expand_lzw(const uint8_t* packed, size_t size, uint8_t* out, size_t capacity) {
    Written table[code_count];
    Written previous = {0, 0};
    unsigned next_code = first_free_code;
    uint32_t bits = 0;
    unsigned bit_count = 0;
    size_t read = 0, written = 0;
    while (true) {
        const unsigned width = code_width(next_code);
        while (bit_count < width && read < size) {
            bits = bits << 8 | packed[read++];
            bit_count += 8;
        }
        if (bit_count < width) break;  // Some writers leave the end code out.
        bit_count -= width;
        const unsigned code = (bits >> bit_count) & ((1u << width) - 1);
        if (code == end_code) break;
        if (code == clear_code) {
            next_code = first_free_code;
            previous.length = 0;
            continue;
        }
        // Other writers give the end code the wrong width, so the last bytes may hold anything.
        if (written == capacity && size - read <= 1) break;

        if (previous.length > 0) {
            if (next_code >= code_count + overrun_allowed) return damaged;
            if (next_code < code_count) table[next_code] = {previous.start, previous.length + 1};
            ++next_code;
        }
        if (code >= next_code) return damaged;
        const size_t length = code < clear_code ? 1 : table[code].length;
        if (length > capacity - written) return damaged;
        if (code < clear_code) {
            out[written] = uint8_t(code);
        } else {
            // The newest string ends with its own first byte, so its last byte is copied last.
            const uint8_t* source = out + table[code].start;
            if (length <= short_string && capacity - written >= short_string) {
                std::memmove(out + written, source, short_string);  // The surplus is overwritten.
            } else {
                std::memcpy(out + written, source, length - 1);
            }
            out[written + length - 1] = source[length - 1];
        }
        previous = {written, length};
        written += length;
    }
    return int64_t(written);
}

int64_t expand_packbits(const uint8_t* packed, size_t size, uint8_t* out, size_t capacity) {
    size_t read = 0, written = 0;
    while (read + 1 < size) {  // A last byte on its own is padding.
        const unsigned header = packed[read++];
        if (header == 128) continue;
        const bool is_repeat = header > 128;
        const size_t length = is_repeat ? 257 - header : header + 1;
        const size_t stored = is_repeat ? 1 : length;
        if (length > capacity - written || stored > size - read) return damaged;
        if (is_repeat) {
            std::memset(out + written, packed[read], length);
        } else {
            std::memcpy(out + written, packed + read, length);
        }
        read += stored;
        written += length;
    }
    return int64_t(written);
}

}  // namespace bw
