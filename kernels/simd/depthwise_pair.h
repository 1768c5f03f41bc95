#pragma once

#include "kernels/simd/simd.h"

namespace pteron::kernels::simd {

// As Depthwise, and also the next line of the result, whose window starts at rows[1]. So
// `row_count` must be less than kMostRows.
void DepthwisePair(const DepthwiseLine& line);

}  // namespace pteron::kernels::simd
