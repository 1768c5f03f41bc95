// The inner loop of resizing.
#pragma once

#include <cstdint>

namespace pteron::kernels::simd {

// The inputs of one output are `count` neighbours from `first` on. None means extrapolation.
struct ResampleTaps {
  int64_t first;
  int64_t count;
};

// Makes `count` outputs along one line, whose positions each have `inner` elements.
struct ResampleLine {
  const float* in = nullptr;
  int64_t inner = 0;
  const ResampleTaps* taps = nullptr;
  const float* weights = nullptr;  // `room` for each output
  int64_t room = 0;
  float extrapolation = 0;
  float* out = nullptr;
  int64_t count = 0;
};
void Resample(const ResampleLine& line);

}  // namespace pteron::kernels::simd
