// Reducing the columns or the rows of a float32 matrix.
#pragma once

#include <cstdint>

namespace pteron::kernels::simd {

enum class Reducer : uint8_t { kSum, kMax, kMin };

// Combines each of `rows` rows, in order, into `totals`. An extreme is NaN if any element is.
void ReduceColumns(Reducer reducer, const float* in, int64_t rows, int64_t stride, int64_t columns,
                   double* totals);
// Sets one total for each dense row.
void ReduceRows(Reducer reducer, const float* in, int64_t rows, int64_t size, double* totals);

// The first row with the largest or the smallest element of each column, or with its first NaN.
// There are from 1 to kMostRowsToSearch rows.
inline constexpr int64_t kMostRowsToSearch = 1 << 24;
void FindInColumns(bool largest, const float* in, int64_t rows, int64_t stride, int64_t columns,
                   int64_t* positions);
// The same in one row of any length.
int64_t FindInRow(bool largest, const float* in, int64_t size);

}  // namespace pteron::kernels::simd
