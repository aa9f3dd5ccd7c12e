// The few things that compilers spell differently.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#ifdef _MSC_VER
#include <intrin.h>
#endif

// Compiles a function once per vector width; the loader picks the widest that the processor has.
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define BW_MULTIVERSION __attribute__((target_clones("default", "avx2"), flatten))
#else
#define BW_MULTIVERSION
#endif

// Stops GCC from unrolling a short loop before it has turned it into vector instructions.
#if defined(__GNUC__) && !defined(__clang__)
#define BW_KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define BW_KEEP_LOOP
#endif

namespace bw {

// Position of the lowest set bit. `word` must not be 0.
inline int lowest_bit(uint64_t word) {
#ifdef _MSC_VER
    unsigned long position;
    _BitScanForward64(&position, word);
    return int(position);
#else
    return __builtin_ctzll(word);
#endif
}

// Asks for memory that will be read soon.
inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
    __builtin_prefetch(address);
#endif
}

// floor(log2(value)) for a positive value; -1023 for 0 and 1024 for infinity.
inline int binary_exponent(double value) {
    uint64_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    return int((bits >> 52) & 0x7ff) - 1023;
}

// Whether the text is one number, which is then rounded correctly. A character must follow it.
inline bool parse_double(const char* start, const char* end, double& value) {
#ifdef __cpp_lib_to_chars
    const auto [stop, error] = std::from_chars(start, end, value);
    return stop == end && error == std::errc();
#else
    char* stop;
    value = std::strtod(start, &stop);  // In a locale with decimal commas, it stops short.
    return stop == end;
#endif
}

}  // namespace bw
