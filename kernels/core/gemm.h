// Splitting matrix products among threads.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/core/kernel.h"
#include "kernels/simd/simd.h"

namespace pteron::kernels {

// Enough rows to repay fetching a strip of weights; few enough that they stay in cache.
inline constexpr int64_t kMostRowsPerTask = 192;

// How many a core's own cache holds.
int64_t CachedFloats();

struct GemmShape {
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t most_rows = kMostRowsPerTask;
  // Whether the cut of the rows can show in a result, so that the threads must have no say in it.
  bool has_fixed_cut = false;
};

// A part of one product's result. `column` is a multiple of the panel width.
struct GemmTask {
  int64_t batch = 0;
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;

  // The part of `whole` that this task computes. A row table, if any, is the caller's to set.
  simd::GemmBlock PartOf(simd::GemmBlock whole) const;
};

void ForEachGemmTask(const Call& call, const GemmShape& shape,
                     absl::FunctionRef<void(const GemmTask&, int slot)> body);

// Dense rows times packed weights, into a dense result.
simd::GemmBlock DenseGemm(const float* left, const float* packed, float* out, int64_t rows,
                          int64_t columns, int64_t depth);

// For a block without a row table.
void RunGemm(const Call& call, const simd::GemmBlock& whole,
             void (*compute)(const simd::GemmBlock&) = simd::Gemm);

// Either may be null.
absl::Status CheckBiasAndResidual(const Tensor* bias, const Tensor* residual, const Shape& result);

}  // namespace pteron::kernels
