// Normalising the columns of a dense float32 matrix.
#pragma once

#include <cstdint>

namespace pteron::kernels::simd {

// The mean of each column, and the sum of its squared distances from that. There is a row.
void ColumnMoments(const float* in, int64_t rows, int64_t columns, float* means, float* squares);

// out = (in - mean) * scale + shift, with one of each for each column.
struct ColumnMap {
  const float* means;
  const float* scales;
  const float* shifts;
};
void MapColumns(const float* in, int64_t rows, int64_t columns, ColumnMap map, float* out);

}  // namespace pteron::kernels::simd
