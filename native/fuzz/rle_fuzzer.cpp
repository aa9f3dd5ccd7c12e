// Fuzzes the RLE string parser: `rle_fuzzer ROUNDS`. Seeded, so that a failure repeats.
//
// Half the inputs are noise, and half are valid strings with a few bytes changed, which get past
// the first checks. Whatever is accepted must keep the invariants and survive a round trip.
#include <cstdio>
#include <cstdlib>
#include <random>

#include "kernels/masks.hpp"

namespace {

std::mt19937_64 random_bits(1);

int64_t below(int64_t limit) { return int64_t(random_bits() % uint64_t(limit)); }

std::string valid_text(int64_t pixels) {
    std::vector<int64_t> counts;
    for (int64_t left = pixels; left > 0; left -= counts.back()) {
        counts.push_back(counts.size() > 30 ? left : below(below(left) + 2));
    }
    return bw::spell_counts(counts);
}

std::string mutated(std::string text) {
    for (int64_t edits = below(4); edits > 0; --edits) {
        const size_t at = below(text.size() + 1);
        const char letter = char(below(8) ? 48 + below(64) : below(256));
        text.replace(at, below(2), below(8) ? below(2) : below(16), letter);
    }
    return text;
}

void check(bool holds, const std::string& text) {
    if (holds) return;
    std::fprintf(stderr, "wrong result for %s\n", text.c_str());
    std::abort();
}

bw::MaskBuilder parsed(const std::string& text, const bw::Crop& image) {
    bw::MaskBuilder out;
    const auto counts = bw::parse_counts(text);
    bw::add_counts(counts.data(), counts.size(), image, out);
    return out;
}

std::string spelt(const bw::MaskBuilder& built, const bw::Crop& image) {
    const bw::Mask mask = {built.runs.data(), built.runs.data() + built.runs.size()};
    return bw::spell_counts(bw::counts_of(mask, image.width, image.height));
}

}  // namespace

int main(int argc, char** argv) {
    const long rounds = argc > 1 ? std::atol(argv[1]) : 100'000;
    long accepted = 0;
    for (long round = 0; round < rounds; ++round) {
        const bw::Crop image = {0, 0, int32_t(1 + below(round % 1000 ? 12 : 20'000)),
                                int32_t(1 + below(round % 4 < 2 ? 12 : bw::kMaxSide))};
        std::string text = round % 2 ? "" : valid_text(int64_t(image.width) * image.height);
        for (int64_t passes = round % 2 ? below(12) : 1; passes > 0; --passes) text = mutated(text);

        bw::MaskBuilder built;
        try {
            built = parsed(text, image);
        } catch (const std::invalid_argument&) {
            continue;
        }
        ++accepted;
        bw::Run last = {-1, 0, 0};
        for (const bw::Run& run : built.runs) {
            check(run.x > last.x || (run.x == last.x && run.top > last.bottom), text);
            check(run.x < image.width && run.top >= 0, text);
            check(run.top < run.bottom && run.bottom <= image.height, text);
            last = run;
        }
        const std::string canonical = spelt(built, image);
        check(spelt(parsed(canonical, image), image) == canonical, text);
    }
    std::printf("%ld strings: %ld accepted, the rest refused\n", rounds, accepted);
    return accepted == 0;
}
