#include "kernels/image_sizes.hpp"

#include <cstring>

#include "kernels/threads.hpp"

#ifdef _WIN32
#include <filesystem>
#include <fstream>
#else
#include <fcntl.h>
#include <unistd.h>
#endif

namespace bw {
namespace {

constexpr size_t kHeaderBytes = 2048;

uint32_t big_endian(const uint8_t* bytes, int count) {
    uint32_t value = 0;
    for (int i = 0; i < count; ++i) value = value << 8 | bytes[i];
    return value;
}

ImageSize jpeg_size(const uint8_t* header, size_t size) {
    constexpr uint8_t kExif = 0xE1, kFill = 0xFF, kPixels = 0xDA;
    constexpr uint8_t kFirstFrame = 0xC0, kLastFrame = 0xC2;
    ImageSize found = {};
    for (size_t at = 2; at + 9 <= size && header[at] == 0xFF;) {
        const uint8_t marker = header[at + 1];
        if (marker == kExif || marker == kFill) break;
        if (marker == kPixels) return found;  // No EXIF can follow.
        if (marker >= kFirstFrame && marker <= kLastFrame) {
            found = {big_endian(header + at + 7, 2), big_endian(header + at + 5, 2)};
        }
        at += 2 + big_endian(header + at + 2, 2);
    }
    return {};
}

ImageSize png_size(const uint8_t* header, size_t size) {
    for (uint64_t at = 8; at + 8 <= size; at += uint64_t(12) + big_endian(header + at, 4)) {
        if (!std::memcmp(header + at + 4, "eXIf", 4)) break;
        if (!std::memcmp(header + at + 4, "IDAT", 4)) {
            return {big_endian(header + 16, 4), big_endian(header + 20, 4)};
        }
    }
    return {};
}

// Returns the number of bytes read, which is 0 after any failure.
size_t read_header(const std::string& path, uint8_t* header) {
    if (path.find('\0') != path.npos) return 0;
#ifdef _WIN32
    std::ifstream file(std::filesystem::u8path(path), std::ios::binary);
    return size_t(file.read(reinterpret_cast<char*>(header), kHeaderBytes).gcount());
#else
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // A pipe would wait.
    if (file < 0) return 0;
    const ssize_t count = read(file, header, kHeaderBytes);
    close(file);
    return count < 0 ? 0 : size_t(count);
#endif
}

}  // namespace

ImageSize plain_image_size(const uint8_t* header, size_t size) {
    if (size >= 2 && !std::memcmp(header, "\xff\xd8", 2)) return jpeg_size(header, size);
    const bool is_png = size >= 16 && !std::memcmp(header, "\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16);
    return is_png ? png_size(header, size) : ImageSize{};
}

void plain_image_sizes(const std::vector<std::string>& paths, ImageSize* out) {
    constexpr size_t kFilesPerJob = 32, kFilesPerThread = 128, kMostThreads = 8;
    const size_t count = paths.size(), threads = std::min(count / kFilesPerThread, kMostThreads);
    share_jobs((count + kFilesPerJob - 1) / kFilesPerJob, threads, [&](size_t job) {
        uint8_t header[kHeaderBytes];
        for (size_t i = job * kFilesPerJob; i < std::min((job + 1) * kFilesPerJob, count); ++i) {
            out[i] = plain_image_size(header, read_header(paths[i], header));
        }
    });
}

}  // namespace bw
