// Choosing Winograd's method for a convolution, and sharing its work among threads.
#pragma once

#include "kernels/core/kernel.h"
#include "kernels/core/window.h"
#include "kernels/simd/winograd.h"

namespace pteron::kernels {

class Winograd {
 public:
  // For a convolution that is not transposed and has one group.
  Winograd(const Window& window, int64_t outputs);

  // As ConvolutionProduct::Cost. It is infinite unless the method fits the window.
  double Cost() const;

  int64_t scratch_per_thread(bool has_small_weights) const;
  // The caller has set the layer's pointers and its activation.
  void Run(const Call& call, simd::WinogradLayer layer) const;

 private:
  int64_t MostTilesPerBlock() const;

  const Window& window_;
  int64_t outputs_;
  int64_t tiles_per_image_;
  int64_t tiles_;
};

}  // namespace pteron::kernels
