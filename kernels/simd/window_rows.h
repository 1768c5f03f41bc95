// Depthwise convolution and pooling over any window, on the terms of simd.h.
#pragma once

#include <cstdint>

#include "kernels/simd/activation.h"

namespace pteron::kernels::simd {

// The taps of one line of a pixel's window that lie inside the input.
struct WindowReach {
  static constexpr int64_t kFewestChannels = 64;

  int64_t offset = 0;  // of the first, in floats from the start of the line
  int64_t first_tap = 0;
  int64_t taps = 0;
};
// For each of `pixels` outputs, combines `taps` rows of `channels` values. The row of tap t of
// pixel p is at row_table[t * pixels + p]. The output is dense.
struct WindowBlock {
  const float* const* row_table = nullptr;
  int64_t pixels = 0;
  int64_t taps = 0;
  int64_t channels = 0;
  float* out = nullptr;

  // With one of these for each pixel, the table has only the start of each line of their windows,
  // or null, and the padding is left out.
  const WindowReach* reaches = nullptr;
  // Or else the windows lie a pixel apart and cross no padding within a line, and so many
  // neighbouring pixels are taken as one. The table has the start of each line of the first window,
  // or null. The wider pixels have these limits, the second in floats.
  static constexpr int kFewestJoined = 8;
  static constexpr int64_t kNarrowestJoined = 4;
  int64_t joined = 0;
  // For both.
  int64_t kernel_width = 0;
  int64_t dilation = 0;
};
// The weights are [taps, channels]; the bias is optional. Both are repeated for joined pixels.
void WindowWeightedSum(const WindowBlock& block, const float* weights, const float* bias,
                       Activation activation);
void WindowSum(const WindowBlock& block, float scale = 1);
void WindowMax(const WindowBlock& block);

}  // namespace pteron::kernels::simd
