// Depthwise convolution over the usual windows, on the terms of simd.h.
#pragma once

#include <cstdint>

#include "kernels/simd/activation.h"

namespace pteron::kernels::simd {

// One output line of a depthwise convolution, with a window that DepthwiseLineFits. Neighbouring
// outputs share their loads, and the sums are those of WindowWeightedSum.
struct DepthwiseLine {
  static constexpr int64_t kMostRows = 7;
  // For which it is the faster way.
  static constexpr int64_t kFewestPixels = 4;
  static constexpr int64_t kFewestChannels = 8;

  const float* rows[kMostRows] = {};  // the input lines of the window; null for padding
  int64_t row_count = 0;
  int64_t kernel_width = 0;
  int64_t stride = 0;
  int64_t pad_left = 0;
  int64_t in_width = 0;
  int64_t out_width = 0;
  int64_t channels = 0;
  const float* zeros = nullptr;  // one for each channel
  const float* weights = nullptr;
  const float* bias = nullptr;  // optional
  Activation activation;
  float* out = nullptr;
};
constexpr bool DepthwiseLineFits(int64_t rows, int64_t width, int64_t stride) {
  return rows <= DepthwiseLine::kMostRows &&
         (stride == 1 ? width == 3 || width == 5 || width == 7
                      : stride == 2 && (width == 3 || width == 5));
}
void Depthwise(const DepthwiseLine& line);
// Also the next line of the result, whose window starts at rows[1]. So `row_count` must be less
// than kMostRows.
void DepthwisePair(const DepthwiseLine& line);

}  // namespace pteron::kernels::simd
