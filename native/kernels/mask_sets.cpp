#include "kernels/masks.hpp"

namespace bw {
namespace {

bool ends_first(const Run& a, const Run& b) {
    return a.x != b.x ? a.x < b.x : a.bottom < b.bottom;
}

}  // namespace

void add_union(const Masks& masks, const int64_t* members, size_t count, MaskBuilder& out) {
    std::vector<Run> all;
    size_t total = 0;
    for (size_t i = 0; i < count; ++i) total += masks[members[i]].last - masks[members[i]].first;
    all.reserve(total);
    for (size_t i = 0; i < count; ++i) {
        all.insert(all.end(), masks[members[i]].begin(), masks[members[i]].end());
    }
    if (count == 2) {
        const Mask first = masks[members[0]];
        std::inplace_merge(all.begin(), all.begin() + (first.last - first.first), all.end());
    } else if (count > 2) {
        std::sort(all.begin(), all.end());
    }
    for (const Run& run : all) out.add(run);
    out.finish_mask();
}

void add_intersection(Mask a, Mask b, MaskBuilder& out) {
    while (!a.empty() && !b.empty()) {
        const Run &p = *a.first, &q = *b.first;
        if (p.x == q.x) out.add({p.x, std::max(p.top, q.top), std::min(p.bottom, q.bottom)});
        ++(ends_first(p, q) ? a : b).first;
    }
    out.finish_mask();
}

void add_difference(Mask a, Mask b, MaskBuilder& out) {
    for (Run rest : a) {
        for (; !b.empty() && ends_first(*b.first, rest); ++b.first) {
            if (b.first->x < rest.x) continue;
            out.add({rest.x, rest.top, b.first->top});
            rest.top = std::max(rest.top, b.first->bottom);
        }
        if (!b.empty() && b.first->x == rest.x) rest.bottom = std::min(rest.bottom, b.first->top);
        out.add(rest);
    }
    out.finish_mask();
}

}  // namespace bw
