// Groups boxes that lie within a gap of each other, in n log n even when all pairs are linked.
//
// A line sweeps from left to right. The boxes that it may still link to hang in a segment tree
// over y. A new box joins all of them that its rows meet, but never needs to meet the same crowd
// twice: a subtree whose boxes are known to be one group is joined through any one of them.
#include <numeric>
#include <vector>

#include "kernels/boxes.hpp"
#include "kernels/ranking.hpp"

namespace bw {
namespace {

class Groups {
public:
    Groups(int64_t* leader, size_t count) : leader_(leader) {
        std::iota(leader, leader + count, 0);
    }

    int64_t find(int64_t row) {
        while (leader_[row] != row) row = leader_[row] = leader_[leader_[row]];
        return row;
    }

    void join(int64_t a, int64_t b) {
        a = find(a), b = find(b);
        leader_[std::max(a, b)] = std::min(a, b);
    }

private:
    int64_t* leader_;
};

class Sweep {
public:
    Sweep(const Box* boxes, double gap, size_t leaves, Groups& groups)
        : boxes_(boxes), gap_(gap), leaves_(leaves), nodes_(4 * leaves), groups_(groups) {}

    // Boxes must come by rising x1. This one spans the leaves from `first` to before `past`.
    void add(int32_t row, size_t first, size_t past) {
        row_ = row, first_ = first, past_ = past;
        insert(1, 0, leaves_);
    }

private:
    static constexpr int32_t kNone = -1;

    // Boxes that span one node overlap in y, so the one reaching furthest right stands for all.
    struct Node {
        int32_t spanning = kNone, furthest = kNone;  // At this node; at it or under it.
        bool one_group = true;
    };

    bool in_reach(int32_t other) const {
        return other != kNone && boxes_[row_].x1 - boxes_[other].x2 <= gap_;
    }

    void keep_furthest(int32_t& slot) const {
        if (slot == kNone || boxes_[row_].x2 > boxes_[slot].x2) slot = row_;
    }

    void insert(size_t at, size_t low, size_t high) {
        Node& node = nodes_[at];
        if (first_ <= low && high <= past_) {
            join_all(at);
            keep_furthest(node.spanning);
        } else {
            if (in_reach(node.spanning)) groups_.join(row_, node.spanning);
            const size_t middle = (low + high) / 2;
            if (first_ < middle) insert(2 * at, low, middle);
            if (middle < past_) insert(2 * at + 1, middle, high);
            node.one_group = false;
        }
        keep_furthest(node.furthest);
    }

    void join_all(size_t at) {
        Node& node = nodes_[at];
        if (in_reach(node.furthest)) {
            groups_.join(row_, node.furthest);
            if (!node.one_group) {
                if (in_reach(node.spanning)) groups_.join(row_, node.spanning);
                join_all(2 * at);
                join_all(2 * at + 1);
            }
        }
        node.one_group = true;
    }

    const Box* boxes_;
    double gap_;
    size_t leaves_;
    std::vector<Node> nodes_;
    Groups& groups_;
    int32_t row_ = kNone;
    size_t first_ = 0, past_ = 0;
};

// The places in `rows` by a rising edge of their boxes.
std::vector<uint32_t> rising(const Box* boxes, const int32_t* rows, size_t count,
                             double Box::* edge) {
    std::vector<double> negated(count);
    for (size_t i = 0; i < count; ++i) negated[i] = -(boxes[rows[i]].*edge);
    std::vector<uint32_t> order(count);
    rank_by_score(negated.data(), count, order.data());
    return order;
}

void link_one_class(const Box* boxes, const int32_t* rows, size_t count, double gap,
                    Groups& groups) {
    // Two boxes meet in y if the top of one is in reach of the other. So the leaves are the tops,
    // and all tops between two bottoms can share one.
    const auto tops = rising(boxes, rows, count, &Box::y1);
    std::vector<uint32_t> first(count), past(count);
    uint32_t leaves = 0;
    size_t next = 0;
    for (const uint32_t ending : rising(boxes, rows, count, &Box::y2)) {
        const size_t before = next;
        for (; next < count && boxes[rows[tops[next]]].y1 - boxes[rows[ending]].y2 <= gap; ++next) {
            first[tops[next]] = leaves;
        }
        leaves += next > before;
        past[ending] = leaves;
    }
    Sweep sweep(boxes, gap, leaves, groups);
    for (const uint32_t i : rising(boxes, rows, count, &Box::x1))
        sweep.add(rows[i], first[i], past[i]);
}

}  // namespace

void link_boxes(const Box* boxes, const int64_t* classes, size_t count, double gap,
                int64_t* leader) {
    for (const Box* box = boxes; box != boxes + count; ++box) {
        require(box->x2 >= box->x1 && box->y2 >= box->y1, "a box has a negative width or height");
    }
    Groups groups(leader, count);
    std::vector<int32_t> rows(count);
    std::iota(rows.begin(), rows.end(), 0);
    std::stable_sort(rows.begin(), rows.end(),
                     [&](int32_t a, int32_t b) { return classes[a] < classes[b]; });
    for (size_t start = 0, stop = 0; start < count; start = stop) {
        while (stop < count && classes[rows[stop]] == classes[rows[start]]) ++stop;
        link_one_class(boxes, &rows[start], stop - start, gap, groups);
    }
    for (size_t row = 0; row < count; ++row) leader[row] = groups.find(row);
}

}  // namespace bw
