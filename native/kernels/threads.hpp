// Sharing one call's work between threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace bw {

// Calls `work(0)` to `work(jobs - 1)`, on at most `most_threads` threads, the caller's among them.
// Each takes the next job when it is free, so a thread that starts late holds nobody up.
template <class Work>
void share_jobs(size_t jobs, size_t most_threads, Work work) {
    static const size_t cores = std::max(std::thread::hardware_concurrency(), 1u);
    std::atomic<size_t> next = 0;
    const auto take_jobs = [&] {
        for (size_t job; (job = next++) < jobs;) work(job);
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < std::min({jobs, most_threads, cores})) {
        helpers.push_back(std::async(std::launch::async, take_jobs));
    }
    take_jobs();
    for (auto& helper : helpers) helper.get();
}

}  // namespace bw
