// Choosing Winograd's method for a convolution along one axis, and sharing its work among threads.
#pragma once

#include "kernels/core/kernel.h"
#include "kernels/core/window.h"
#include "kernels/simd/line_winograd.h"

namespace pteron::kernels {

class LineWinograd {
 public:
  // For a convolution that is not transposed and has one group.
  LineWinograd(const Window& window, int64_t outputs);

  // Whether it fits the window and saves work. Neither the batch nor the threads have a say.
  bool pays() const { return pays_; }

  ScratchSize scratch() const;
  // The caller has set the layer's pointers and its activation. `weights` are panels, and
  // `transformed` is the shared scratch space.
  void Run(const Call& call, const float* weights, float* transformed, simd::LineLayer layer) const;

 private:
  int64_t points() const { return group_taps_ + simd::kLineTile - 1; }
  // Each of these is of one point.
  int64_t weight_floats() const;
  int64_t input_floats() const;
  int64_t sum_floats() const;

  Window::Axis axis_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t inner_ = 1;
  int64_t group_taps_ = 0;
  int64_t groups_ = 0;
  int64_t slots_per_line_ = 0;
  int64_t slots_ = 0;
  bool pays_ = false;
};

}  // namespace pteron::kernels
