#pragma once

#include <cstddef>
#include <cstdint>

namespace bw {

// Fills `order` with the rows by falling score. Of equal scores, the later row comes first.
void rank_by_score(const double* scores, size_t count, uint32_t* order);

}  // namespace bw
