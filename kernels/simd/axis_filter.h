// A depthwise convolution along one axis, with stride 1 and a window of any length.
#pragma once

#include <cstdint>

#include "kernels/simd/activation.h"

namespace pteron::kernels::simd {

// The input and the output are [positions, pixels, channels], with the positions `pitch` floats
// apart. The sums are those of WindowWeightedSum.
struct AxisFilter {
  // The outputs that share their loads. They lie a dilation apart.
  static constexpr int kAtOnce = 6;
  static constexpr int64_t kFewestChannels = 16;

  const float* input = nullptr;
  int64_t length = 0;
  int64_t pixels = 0;
  int64_t channels = 0;
  int64_t pitch = 0;
  int64_t taps = 0;
  int64_t dilation = 0;
  int64_t pad_before = 0;
  const float* zeros = nullptr;    // one for each channel
  const float* weights = nullptr;  // [taps, channels]
  const float* bias = nullptr;     // optional
  Activation clamp;                // any other kind is left to the caller
  float* out = nullptr;
};

// The outputs from position `begin` to before `end`, of which there are at most kAtOnce dilations.
void FilterAlongAxis(const AxisFilter& filter, int64_t begin, int64_t end);

}  // namespace pteron::kernels::simd
