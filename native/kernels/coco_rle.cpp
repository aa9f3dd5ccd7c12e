// COCO's run-length form. Its text stores each count, from the fourth on as the difference from
// the count two places earlier, in signed groups of five bits: lowest first, plus 32 if another
// group follows, plus 48 to make it printable.
#include "kernels/masks.hpp"

namespace bw {
namespace {

constexpr int64_t kMaxCount = int64_t(kMaxSide) * kMaxSide;
constexpr int kMaxBits = 45;  // Holds kMaxCount, with its sign.

}  // namespace

void add_counts(const int64_t* counts, size_t size, const Crop& crop, MaskBuilder& out) {
    const char* wrong_sum = "a mask's runs do not sum to its height times its width";
    int64_t left = int64_t(crop.width) * crop.height, x = 0, y = 0;
    for (size_t i = 0; i < size; ++i) {
        require(counts[i] >= 0, "a mask has a negative run");
        require(counts[i] <= left, wrong_sum);
        left -= counts[i];
        int64_t stop = y + counts[i];
        if (i % 2) {
            if (stop > crop.height) out.make_room(stop / crop.height);
            for (; stop > crop.height; stop -= crop.height, y = 0, ++x) {
                out.add({int32_t(crop.x + x), int32_t(crop.y + y), crop.y + crop.height});
            }
            out.add({int32_t(crop.x + x), int32_t(crop.y + y), int32_t(crop.y + stop)});
        }
        // Nearly every count ends in its own column or the next, which needs no slow division.
        const int64_t columns = stop < 2 * crop.height ? stop >= crop.height : stop / crop.height;
        x += columns;
        y = stop - columns * crop.height;
    }
    require(left == 0, wrong_sum);
    out.finish_mask();
}

std::vector<int64_t> counts_of(Mask mask, int32_t width, int32_t height) {
    std::vector<int64_t> counts;
    int64_t done = 0;
    for (const Run& run : mask) {
        const int64_t gap = int64_t(run.x) * height + run.top - done, length = run.bottom - run.top;
        if (gap == 0 && !counts.empty()) {
            counts.back() += length;  // It goes on from the foot of the column before.
        } else {
            counts.insert(counts.end(), {gap, length});
        }
        done += gap + length;
    }
    if (done < int64_t(width) * height) counts.push_back(int64_t(width) * height - done);
    return counts;
}

std::vector<int64_t> parse_counts(std::string_view text) {
    std::vector<int64_t> counts(text.size());
    size_t size = 0;
    int64_t value = 0;
    int bits = 0;
    for (const char letter : text) {
        const int group = static_cast<unsigned char>(letter) - 48;
        require(group >= 0 && group < 64, "an RLE string has a character outside '0' to 'o'");
        require(bits < kMaxBits, "an RLE string has a run longer than any image");
        value |= int64_t(group % 32) << bits;
        bits += 5;
        if (group >= 32) continue;
        value -= int64_t(group >= 16) << bits;
        if (size > 2) value += counts[size - 2];
        require(value >= 0, "an RLE string has a negative run");
        require(value <= kMaxCount, "an RLE string has a run longer than any image");
        counts[size++] = value;
        value = bits = 0;
    }
    require(bits == 0, "an RLE string is cut off in the middle of a run");
    counts.resize(size);
    return counts;
}

std::string spell_counts(const std::vector<int64_t>& counts) {
    std::string text;
    for (size_t i = 0; i < counts.size(); ++i) {
        int64_t rest = counts[i] - (i > 2 ? counts[i - 2] : 0);
        for (bool more = true; more;) {
            const int group = int(rest & 31);
            rest = (rest - group) / 32;
            more = rest != (group >= 16 ? -1 : 0);
            text += char(48 + group + 32 * more);
        }
    }
    return text;
}

}  // namespace bw
