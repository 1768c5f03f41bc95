// The common reduction: of float32, over dimensions that lie side by side.
#pragma once

#include "kernels/core/kernel.h"
#include "kernels/simd/reduce_rows.h"

namespace pteron::kernels {

// Takes [outer, size, inner] to [outer, inner]. No size is 0. Sums are in double, so that their
// length does not show in their error.
struct FloatReduction {
  ScratchSize scratch() const;
  void Run(const Call& call, const float* in, float* out) const;

  simd::Reducer reducer;
  bool averages;
  int64_t outer;
  int64_t size;
  int64_t inner;
};

}  // namespace pteron::kernels
