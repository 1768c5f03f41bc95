// Reducing the columns of a float32 matrix.
#pragma once

#include <cstdint>

namespace pteron::kernels::simd {

enum class Reducer : uint8_t { kSum, kMax, kMin };

// Combines each of `rows` rows, in order, into `totals`. An extreme is NaN if any element is.
void ReduceColumns(Reducer reducer, const float* in, int64_t rows, int64_t stride, int64_t columns,
                   double* totals);

}  // namespace pteron::kernels::simd
