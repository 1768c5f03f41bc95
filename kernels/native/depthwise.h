// Depthwise convolution, a line at a time.
#pragma once

#include "kernels/core/window.h"
#include "kernels/simd/depthwise_line.h"

namespace pteron::kernels {

// Whether simd::Depthwise can compute this window.
bool GoesByLines(const Window& window);

// What all lines of such a convolution have in common. The bias may be null.
simd::DepthwiseLine LineOf(const Tensor& weights, const Tensor* bias, const Window& window,
                           const float* zeros, Activation activation);

// Line y of an image is at place y % lines.
struct LineRing {
  const float* start;
  int64_t lines;
};

// Computes `count` lines of one image's result, from `first` on.
void FilterLines(simd::DepthwiseLine line, const Window::Axis& height, LineRing source,
                 int64_t first, int64_t count, float* out);

// How many lines FilterLines likes to be given together.
int64_t LinesAtOnce(const Window::Axis& height);

}  // namespace pteron::kernels
