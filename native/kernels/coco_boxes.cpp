#include "kernels/coco_boxes.hpp"

#include <cmath>
#include <utility>

#include "kernels/box.hpp"
#include "kernels/machine.hpp"

namespace bw {
namespace {

// Each method reads one piece of JSON, or returns false.
class Scanner {
public:
    Scanner(std::string_view text, BoxList& list)
        : start_(text.data()), at_(start_), end_(at_ + text.size()), list_(list) {}

    int64_t position() const { return at_ - start_; }

    template <class Item>
    bool items(char open, char close, Item item) {
        if (!take(open)) return false;
        if (take(close)) return true;
        do {
            if (!item()) return false;
        } while (take(','));
        return take(close);
    }

    bool record(BoxRecord& box) {
        box = {NAN, NAN, {NAN, NAN, NAN, NAN}, NAN, NAN, NAN};
        shape_ = {};
        has_segmentation_ = false;
        if (!items('{', '}', [&] { return member(box); })) return false;
        if (shape_.kind != PackedShape::kNone) {
            list_.shapes.resize(list_.records);
            list_.shapes.push_back(shape_);
        }
        ++list_.records;
        return !std::isnan(box.image_id + box.category_id) &&
               (!std::isnan(box.bbox[0]) || has_rle());
    }

private:
    static constexpr int kMaxDepth = 16;
    static constexpr double kMaxPoint = 1e8;

    bool member(BoxRecord& box) {
        std::string_view key;
        if (!text(key) || !take(':')) return false;
        if (key == "image_id") return number(box.image_id);
        if (key == "category_id") return number(box.category_id);
        if (key == "score") return number(box.score);
        if (key == "area") return number(box.area);
        if (key == "iscrowd") return number(box.iscrowd);
        if (key == "segmentation") return !std::exchange(has_segmentation_, true) && segmentation();
        if (key == "bbox") {
            int count = 0;
            return items('[', ']', [&] { return count < 4 && number(box.bbox[count++]); }) &&
                   count == 4;
        }
        // Escapes could spell one of the above.
        return key.find('\\') == key.npos && value_of(key, 0);
    }

    // CVAT writes a turned box upright, with its angle under this key.
    bool value_of(std::string_view key, int depth) {
        if (key != "rotation") return any_value(depth);
        double degrees;
        return number(degrees) && degrees == 0;
    }

    bool segmentation() {
        if (next() == '[') return rings();
        if (next() != '{') return word("null");
        return items('{', '}', [&] { return rle_member(); }) && has_rle();
    }

    bool rings() {
        const int64_t start = list_.ring_starts.size() - 1;
        if (!items('[', ']', [&] { return ring(); })) return false;
        const int64_t end = list_.ring_starts.size() - 1;
        if (end > start) shape_ = {PackedShape::kRings, start, end};
        return true;
    }

    bool ring() {
        std::vector<double>& values = list_.coordinates;
        const size_t start = values.size();
        const bool read = items('[', ']', [&] {
            return number(values.emplace_back()) && std::abs(values.back()) <= kMaxPoint;
        });
        list_.ring_starts.push_back(values.size());
        return read && values.size() - start >= 6 && (values.size() - start) % 2 == 0;
    }

    bool has_rle() const {
        return shape_.kind == PackedShape::kLetters || shape_.kind == PackedShape::kCounts;
    }

    bool rle_member() {
        std::string_view key;
        if (!text(key) || !take(':')) return false;
        if (key == "counts") return next() == '[' ? rle_counts() : rle_letters();
        return key == "size" && take('[') && natural(shape_.height) && take(',') &&
               natural(shape_.width) && take(']');
    }

    bool rle_counts() {
        shape_.kind = PackedShape::kCounts;
        shape_.start = list_.counts.size();
        const bool read = items('[', ']', [&] { return natural(list_.counts.emplace_back()); });
        shape_.end = list_.counts.size();
        return read;
    }

    // Of an RLE's letters, only the backslash needs an escape.
    bool rle_letters() {
        std::string_view rest;
        if (!text(rest)) return false;
        std::vector<uint8_t>& letters = list_.letters;
        shape_.kind = PackedShape::kLetters;
        shape_.start = letters.size();
        for (size_t escape; (escape = rest.find('\\')) != rest.npos;) {
            if (rest.substr(escape + 1, 1) != "\\") return false;
            letters.insert(letters.end(), rest.begin(), rest.begin() + escape + 1);
            rest.remove_prefix(escape + 2);
        }
        letters.insert(letters.end(), rest.begin(), rest.end());
        shape_.end = letters.size();
        return true;
    }

    bool any_value(int depth) {
        if (depth > kMaxDepth) return false;
        std::string_view key, unused;
        double ignored;
        switch (next()) {
            case '"':
                return text(unused);
            case '[':
                return items('[', ']', [&] { return any_value(depth + 1); });
            case '{':
                return items('{', '}',
                             [&] { return text(key) && take(':') && value_of(key, depth + 1); });
            default:
                return word("true") || word("false") || word("null") || number(ignored);
        }
    }

    bool text(std::string_view& content) {
        if (!take('"')) return false;
        const char* start = at_;
        for (; at_ < end_ && *at_ != '"'; ++at_) at_ += *at_ == '\\' && at_ + 1 < end_;
        content = {start, size_t(at_ - start)};
        return take('"');
    }

    // Up to 15 digits are exact in a double, so one division rounds them correctly.
    bool number(double& value) {
        static constexpr double kPowers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                             1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
        const bool negative = next() == '-';
        const char* start = at_;
        at_ += negative;
        uint64_t figures = 0;
        const int whole = digits(figures), decimals = here('.') ? digits(figures) : 0;
        if (whole == 0 || at_[-1] == '.' || (whole > 1 && start[negative] == '0')) return false;
        if (here('e') || here('E')) {
            if (!here('-')) here('+');
            if (!digits(figures)) return false;
        } else if (whole + decimals <= 15) {
            value = double(int64_t(figures)) / (negative ? -kPowers[decimals] : kPowers[decimals]);
            return true;
        }
        return at_ < end_ && parse_double(start, at_, value) && std::abs(value) < kMaxCoordinate;
    }

    // Digits alone. A sign, a point or an exponent makes the caller decline.
    bool natural(int64_t& value) {
        const char first = next();
        uint64_t figures = 0;
        const int count = digits(figures);
        value = int64_t(figures);
        return count == 1 || (count > 1 && count <= 15 && first != '0');
    }

    int digits(uint64_t& figures) {
        const char *start = at_, *at = at_;
        uint64_t sum = figures;  // Locals stay in registers.
        for (; at < end_ && *at >= '0' && *at <= '9'; ++at) sum = sum * 10 + (*at - '0');
        at_ = at, figures = sum;
        return int(std::min<ptrdiff_t>(at - start, 100));
    }

    bool word(std::string_view wanted) {
        next();
        if (std::string_view(at_, end_ - at_).substr(0, wanted.size()) != wanted) return false;
        return at_ += wanted.size();
    }

    // The next character that is not white space; 0 at the end.
    char next() {
        if (at_ < end_ && *at_ > ' ') return *at_;
        while (at_ < end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
        return at_ < end_ ? *at_ : 0;
    }

    bool here(char wanted) { return at_ < end_ && *at_ == wanted && ++at_; }
    bool take(char wanted) { return next() == wanted && ++at_; }

    const char *start_, *at_, *end_;
    BoxList& list_;
    PackedShape shape_;
    bool has_segmentation_ = false;
};

}  // namespace

BoxList read_coco_boxes(std::string_view text, BoxRecord* out, size_t capacity) {
    BoxList list;
    Scanner scanner(text, list);
    const auto record = [&] {
        return list.records < capacity && scanner.record(out[list.records]);
    };
    if (!scanner.items('[', ']', record)) return {};
    list.bytes = size_t(scanner.position());
    return list;
}

}  // namespace bw
