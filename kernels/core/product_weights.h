// An argument of the type Weights in any format, as float32 products use it.
#pragma once

#include <optional>

#include "kernels/core/gemm.h"
#include "kernels/simd/small_matrix.h"

namespace pteron::kernels {

// Row-major weights are packed in each run. Those of fewer bits stay as they are, and are widened a
// piece at a time, so the scratch space does not grow with them.
class ProductWeights {
 public:
  // Each is a whole number of cache lines. `dense_rows` are those that MultiplyDense will get.
  static ScratchSize ScratchFor(const Tensor& weights, int64_t dense_rows = 0);
  static bool AreSmall(const Tensor& weights);
  // Whether small weights are best multiplied straight from memory. That rounds otherwise, so
  // `rows` must be the whole operator's, and not a task's.
  static bool AreFew(int64_t rows);

  ProductWeights() = default;
  ProductWeights(const Call& call, const Tensor& weights, float* shared_scratch);

  // One of the matrices is there either as float32 panels, or as a small one.
  const float* panels(int64_t matrix = 0) const;
  std::optional<simd::SmallMatrix> small(int64_t matrix = 0) const;

  // Computes a block whose first column is row `column` of a matrix, whatever its `right` is.
  // `all_rows` are those of the whole operator. A thread that has just used the same weights may
  // name what it will read next, as `upcoming`.
  void Multiply(simd::GemmBlock block, int64_t all_rows, int64_t matrix, int64_t column,
                float* thread_scratch, std::span<const float> upcoming = {}) const;
  // The same for a block without a row table, on the call's threads and their scratch space.
  void MultiplyAll(const Call& call, simd::GemmBlock block, int64_t column = 0) const;
  // As that, or, where the weights and the CPU allow, as MultiplyInBFloat16.
  void MultiplyDense(const Call& call, const simd::GemmBlock& block) const;
  // Rounds the rows to bfloat16, which the weights must be.
  void MultiplyInBFloat16(const Call& call, const simd::GemmBlock& block) const;

 private:
  std::byte* scratch_ = nullptr;
  const std::byte* data_ = nullptr;
  Layout layout_ = Layout::kPanels16;
  std::optional<IntegerMatrix> integers_;
  int64_t depth_ = 0;
  int64_t matrix_bytes_ = 0;
};

}  // namespace pteron::kernels
