#include "kernels/pixels.hpp"

#include <algorithm>
#include <vector>

#include "kernels/machine.hpp"
#include "kernels/threads.hpp"

namespace bw {
namespace {

// An output pixel is `first` and the pixel after it, mixed.
struct Tap {
    int first;
    float share_of_next;
};

Tap tap_for(int position, int from_size, int to_size) {
    const double at =
        std::clamp((position + 0.5) * from_size / to_size - 0.5, 0.0, from_size - 1.0);
    return {int(at), float(at - int(at))};
}

template <int kChannels, class T>
void prepare(const Picture<T>& picture, const PlaneRule* rules, const Planes& out, int first_row,
             int end_row) {
    const int width = out.inner_width;
    const size_t values = size_t(picture.width) * kChannels;
    std::vector<Tap> taps(width);
    for (int x = 0; x < width; ++x) taps[x] = tap_for(x, picture.width, width);
    // One source row after mixing down, with a spare pixel; then that row after mixing across.
    // Pixels are moved four values at a time, which is one instruction; the last is overwritten.
    constexpr int kMoved = kChannels == 3 ? 4 : 1;
    std::vector<float> memory(values + 8 + size_t(width) * kChannels + 4);
    float* const tall = memory.data();
    float* const across = tall + values + 8;

    for (int y = first_row; y < end_row; ++y) {
        const bool inside = y >= out.top && y < out.top + out.inner_height;
        if (inside) {
            const Tap tap = tap_for(y - out.top, picture.height, out.inner_height);
            const T* upper = picture.pixels + tap.first * picture.row_stride;
            const T* lower = upper + (tap.share_of_next > 0 ? picture.row_stride : 0);
            for (size_t i = 0; i < values; ++i) {
                tall[i] = float(upper[i]) + float(lower[i] - upper[i]) * tap.share_of_next;
            }
            for (int x = 0; x < width && width != picture.width; ++x) {
                const float* from = tall + size_t(taps[x].first) * kChannels;
                float mixed[kMoved];
                for (int c = 0; c < kMoved; ++c) {
                    mixed[c] = from[c] + (from[c + kChannels] - from[c]) * taps[x].share_of_next;
                }
                std::memcpy(across + size_t(x) * kChannels, mixed, sizeof mixed);
            }
        }
        const float* row = width == picture.width ? tall : across;
        for (int plane = 0; plane < out.count; ++plane) {
            const PlaneRule rule = rules[plane];
            float* line = out.values + (size_t(plane) * out.height + y) * out.width;
            std::fill_n(line, inside ? out.left : out.width, rule.padding);
            if (!inside) continue;
            std::fill(line + out.left + width, line + out.width, rule.padding);
            line += out.left;
            // A colour plane takes one channel; only grey from colour mixes all three.
            const float* taken = std::max_element(rule.weight, rule.weight + kChannels);
            if (std::count(rule.weight, rule.weight + kChannels, 0.0f) == kChannels - 1) {
                const float weight = *taken, *from = row + (taken - rule.weight);
                for (int x = 0; x < width; ++x)
                    line[x] = rule.offset + weight * from[x * kChannels];
                continue;
            }
            for (int x = 0; x < width; ++x) {
                float value = rule.offset;
                for (int c = 0; c < kChannels; ++c)
                    value += rule.weight[c] * row[x * kChannels + c];
                line[x] = value;
            }
        }
    }
}

BW_MULTIVERSION void prepare_rows(const Picture<uint8_t>& picture, const PlaneRule* rules,
                                  const Planes& out, int first, int end) {
    picture.channels == 1 ? prepare<1>(picture, rules, out, first, end)
                          : prepare<3>(picture, rules, out, first, end);
}

BW_MULTIVERSION void prepare_rows(const Picture<uint16_t>& picture, const PlaneRule* rules,
                                  const Planes& out, int first, int end) {
    picture.channels == 1 ? prepare<1>(picture, rules, out, first, end)
                          : prepare<3>(picture, rules, out, first, end);
}

// A large picture is done in bands. Memory is the limit, so more than two threads gain little.
template <class T>
void prepare_bands(const Picture<T>& picture, const PlaneRule* rules, const Planes& out) {
    constexpr int64_t kWorthAThread = 1'000'000;
    const int64_t values_read = int64_t(out.inner_height) * picture.width * picture.channels;
    const int64_t bands = values_read < kWorthAThread ? 1 : 16;
    share_jobs(bands, 2, [&](int64_t band) {
        prepare_rows(picture, rules, out, int(out.height * band / bands),
                     int(out.height * (band + 1) / bands));
    });
}

}  // namespace

void prepare_input(const Picture<uint8_t>& picture, const PlaneRule* rules, const Planes& out) {
    prepare_bands(picture, rules, out);
}

void prepare_input(const Picture<uint16_t>& picture, const PlaneRule* rules, const Planes& out) {
    prepare_bands(picture, rules, out);
}

void draw_frame(const int64_t* box, const uint8_t* color, int64_t thickness, int64_t width,
                int64_t height, uint8_t* image) {
    if (box[2] < 0 || box[3] < 0 || box[0] > width || box[1] > height) return;
    const int64_t left = std::max(box[0], thickness) - thickness;
    const int64_t top = std::max(box[1], thickness) - thickness;
    const int64_t right = std::min(box[2], width - thickness) + thickness;
    const int64_t bottom = std::min(box[3], height - thickness) + thickness;
    const uint8_t rgb[3] = {color[0], color[1], color[2]};
    for (int64_t y = top; y < bottom; ++y) {
        const auto fill = [&](int64_t from, int64_t to) {
            for (int64_t x = from; x < to; ++x) std::memcpy(image + (y * width + x) * 3, rgb, 3);
        };
        const bool solid = y < top + thickness || y >= bottom - thickness;
        fill(left, solid ? right : std::min(left + thickness, right));
        fill(std::max(right - thickness, left), right);
    }
}

}  // namespace bw
