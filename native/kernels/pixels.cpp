#include "kernels/pixels.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/bayer.hpp"
#include "kernels/machine.hpp"
#include "kernels/threads.hpp"

namespace bw {
namespace {

// Gives a picture's rows. Those of a raw one are developed, and the latest `kept` stay valid.
template <class T>
class Rows {
   public:
    Rows(const Picture<T>& picture, int kept)
        : picture_(picture),
          numbers_(picture.is_raw() ? kept : 0, -1),
          developed_(numbers_.size() * picture.width * 3) {}

    const T* at(int y) {
        if (!picture_.is_raw()) return picture_.pixels + y * picture_.row_stride;
        const size_t slot = y % numbers_.size();
        T* row = &developed_[slot * picture_.width * 3];
        if (numbers_[slot] != y) develop_row(picture_, y, row);
        numbers_[slot] = y;
        return row;
    }

   private:
    const Picture<T> picture_;
    std::vector<int> numbers_;
    std::vector<T> developed_;
};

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

// Pixels are moved four values at a time, which is one instruction; the last is overwritten.
template <int kChannels>
constexpr int kMoved = kChannels == 3 ? 4 : 1;

// Makes each output pixel from the four source pixels around its centre.
template <int kChannels, class T>
class Bilinear {
   public:
    Bilinear(const Picture<T>& picture, int width, int height)
        : picture_(picture), height_(height), rows_(picture, 2), taps_(width) {
        for (int x = 0; x < width; ++x) taps_[x] = tap_for(x, picture.width, width);
    }

    void mix_down(int y, float* tall) {
        const Tap tap = tap_for(y, picture_.height, height_);
        const size_t values = size_t(picture_.width) * kChannels;
        const T* upper = rows_.at(tap.first);
        const T* lower = tap.share_of_next > 0 ? rows_.at(tap.first + 1) : upper;
        for (size_t i = 0; i < values; ++i) {
            tall[i] = float(upper[i]) + float(lower[i] - upper[i]) * tap.share_of_next;
        }
    }

    void mix_across(const float* tall, float* across) const {
        for (const Tap tap : taps_) {
            const float* from = tall + size_t(tap.first) * kChannels;
            float mixed[kMoved<kChannels>];
            for (int c = 0; c < kMoved<kChannels>; ++c) {
                mixed[c] = from[c] + (from[c + kChannels] - from[c]) * tap.share_of_next;
            }
            std::memcpy(across, mixed, sizeof mixed);
            across += kChannels;
        }
    }

   private:
    const Picture<T> picture_;
    const int height_;
    Rows<T> rows_;
    std::vector<Tap> taps_;
};

// The source pixels from `first` on that make one output pixel. Their weights add up to 1.
struct Window {
    int first;
    std::vector<float> weights;
};

// The weights form a triangle, which is widened by the factor of shrinking.
Window window_for(int position, int from_size, int to_size) {
    const double scale = double(from_size) / to_size;
    const double radius = std::max(scale, 1.0);
    const double centre = (position + 0.5) * scale;
    const int first = int(std::max(centre - radius + 0.5, 0.0));
    const int end = int(std::min(centre + radius + 0.5, double(from_size)));
    Window window = {first, std::vector<float>(end - first)};
    double total = 0;
    for (int i = first; i < end; ++i) {
        const double weight = std::max(1 - std::abs(i + 0.5 - centre) / radius, 0.0);
        window.weights[i - first] = float(weight);
        total += weight;
    }
    for (float& weight : window.weights) weight = float(weight / total);
    return window;
}

// Neighbouring windows share half of their rows. So many of those are not developed twice.
constexpr int kMostRowsKept = 32;

// Makes each output pixel from all the source pixels that it covers, so that none is skipped.
template <int kChannels, class T>
class Antialiased {
   public:
    Antialiased(const Picture<T>& picture, int width, int height)
        : picture_(picture),
          height_(height),
          rows_(picture, std::min(picture.height / height + 2, kMostRowsKept)),
          windows_(width) {
        for (int x = 0; x < width; ++x) windows_[x] = window_for(x, picture.width, width);
    }

    void mix_down(int y, float* tall) {
        const Window window = window_for(y, picture_.height, height_);
        const size_t values = size_t(picture_.width) * kChannels;
        std::fill_n(tall, values, 0.0f);
        int row = window.first;
        for (const float weight : window.weights) {
            const T* from = rows_.at(row++);
            for (size_t i = 0; i < values; ++i) tall[i] += weight * float(from[i]);
        }
    }

    void mix_across(const float* tall, float* across) const {
        for (const Window& window : windows_) {
            const float* from = tall + size_t(window.first) * kChannels;
            float mixed[kMoved<kChannels>] = {};
            for (const float weight : window.weights) {
                for (int c = 0; c < kMoved<kChannels>; ++c) mixed[c] += weight * from[c];
                from += kChannels;
            }
            std::memcpy(across, mixed, sizeof mixed);
            across += kChannels;
        }
    }

   private:
    const Picture<T> picture_;
    const int height_;
    Rows<T> rows_;
    std::vector<Window> windows_;
};

// Writes one plane's values for a row of `width` resized pixels.
template <int kChannels>
void apply_rule(const PlaneRule rule, const float* row, int width, float* line) {
    // A colour plane takes one channel; only grey from colour mixes all three.
    if (std::count(rule.weight, rule.weight + kChannels, 0.0f) == kChannels - 1) {
        const float* taken = std::max_element(rule.weight, rule.weight + kChannels);
        const float weight = *taken;
        const float* from = row + (taken - rule.weight);
        for (int x = 0; x < width; ++x) line[x] = rule.offset + weight * from[x * kChannels];
        return;
    }
    for (int x = 0; x < width; ++x) {
        float value = rule.offset;
        for (int c = 0; c < kChannels; ++c) value += rule.weight[c] * row[x * kChannels + c];
        line[x] = value;
    }
}

template <template <int, class> class Resizer, int kChannels, class T>
void resize_rows(const Picture<T>& picture, const PlaneRule* rules, const Planes& out,
                 int first_row, int end_row) {
    const int width = out.inner_width;
    Resizer<kChannels, T> resizer(picture, width, out.inner_height);
    // One source row after mixing down, with a spare pixel; then that row after mixing across.
    const size_t values = size_t(picture.width) * kChannels;
    std::vector<float> memory(values + 8 + size_t(width) * kChannels + 4);
    float* const tall = memory.data();
    float* const across = tall + values + 8;

    for (int y = first_row; y < end_row; ++y) {
        const bool inside = y >= out.top && y < out.top + out.inner_height;
        if (inside) {
            resizer.mix_down(y - out.top, tall);
            if (width != picture.width) resizer.mix_across(tall, across);
        }
        const float* row = width == picture.width ? tall : across;
        for (int plane = 0; plane < out.count; ++plane) {
            const PlaneRule rule = rules[plane];
            float* line = out.values + (size_t(plane) * out.height + y) * out.width;
            std::fill_n(line, inside ? out.left : out.width, rule.padding);
            if (!inside) continue;
            std::fill(line + out.left + width, line + out.width, rule.padding);
            apply_rule<kChannels>(rule, row, width, line + out.left);
        }
    }
}

template <int kChannels, class T>
void prepare(const Picture<T>& picture, const PlaneRule* rules, const Planes& out, int first_row,
             int end_row) {
    const bool shrinks = out.inner_width < picture.width || out.inner_height < picture.height;
    if (out.antialias && shrinks) {
        resize_rows<Antialiased, kChannels>(picture, rules, out, first_row, end_row);
    } else {
        resize_rows<Bilinear, kChannels>(picture, rules, out, first_row, end_row);
    }
}

BW_MULTIVERSION void prepare_rows(const Picture<uint8_t>& picture, const PlaneRule* rules,
                                  const Planes& out, int first, int end) {
    const bool is_grey = picture.channels == 1 && !picture.is_raw();
    is_grey ? prepare<1>(picture, rules, out, first, end)
            : prepare<3>(picture, rules, out, first, end);
}

BW_MULTIVERSION void prepare_rows(const Picture<uint16_t>& picture, const PlaneRule* rules,
                                  const Planes& out, int first, int end) {
    const bool is_grey = picture.channels == 1 && !picture.is_raw();
    is_grey ? prepare<1>(picture, rules, out, first, end)
            : prepare<3>(picture, rules, out, first, end);
}

// A large picture is done in bands. Memory is the limit, so more than two threads gain little.
template <class T>
void prepare_bands(const Picture<T>& picture, const PlaneRule* rules, const Planes& out) {
    constexpr int64_t kWorthAThread = 1'000'000;
    const int64_t values_read = int64_t(out.inner_height) * picture.width * picture.channels;
    const int64_t bands = values_read < kWorthAThread || !out.may_use_threads ? 1 : 16;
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

BW_MULTIVERSION void grey_to_color(const uint8_t* grey, size_t count, uint8_t* color) {
    for (size_t i = 0; i < count; ++i) color[3 * i] = color[3 * i + 1] = color[3 * i + 2] = grey[i];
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
