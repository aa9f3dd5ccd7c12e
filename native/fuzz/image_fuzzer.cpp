// Feeds random bytes to the image kernels, in buffers of exact size. Build it with sanitizers.
#include <cstdlib>
#include <random>
#include <vector>

#include "kernels/images.hpp"

int main(int count, char** arguments) {
    const long rounds = count > 1 ? std::atol(arguments[1]) : 100000;
    std::mt19937 random(0);
    // Bytes with few bits set make small LZW codes, which get further before one is refused.
    const auto bytes = [&](size_t size, unsigned thinning) {
        std::vector<uint8_t> values(size);
        for (uint8_t& value : values) {
            value = uint8_t(random());
            for (unsigned i = 0; i < thinning; ++i) value &= uint8_t(random());
        }
        return values;
    };
    for (long round = 0; round < rounds; ++round) {
        const size_t longest = round % 200 == 0 ? 20000 : 100;
        const std::vector<uint8_t> packed = bytes(random() % longest, random() % 6);
        std::vector<uint8_t> out(random() % (2 * longest));
        for (const auto expand : {bw::expand_lzw, bw::expand_packbits}) {
            const int64_t written = expand(packed.data(), packed.size(), out.data(), out.size());
            if (written > int64_t(out.size())) return 1;
        }

        const size_t height = 2 + random() % 4, width = 2 + random() % 4;
        const size_t pixel_bytes = 1 + random() % 8, row_bytes = width * pixel_bytes;
        std::vector<uint8_t> filtered = bytes(height * (row_bytes + 1), 0);
        for (size_t row = 0; row < height; ++row) filtered[row * (row_bytes + 1)] %= 6;
        std::vector<uint8_t> rows(height * row_bytes);
        bw::unfilter_png(filtered.data(), height, row_bytes, pixel_bytes, rows.data());

        const std::vector<uint8_t> mosaic = bytes(height * width, 0);
        std::vector<uint8_t> colour(3 * mosaic.size());
        bw::demosaic(mosaic.data(), height, width, random() % 2, random() % 2, colour.data());
    }
}
