// A convolution as a matrix product with a row for each output pixel. The threads have no say in
// how it is summed, nor has the batch unless small weights meet only a few pixels.
#pragma once

#include "kernels/core/gemm.h"
#include "kernels/core/window.h"
#include "kernels/native/padded_band.h"

namespace pteron::kernels {

struct ConvolutionProduct {
  // How the rows are found.
  enum class Rows : uint8_t {
    kInPlace,
    kBand,     // see PaddedBand
    kPatches,  // copied out
    kTaps,     // through a table, with an entry for each pixel of the window
  };

  ConvolutionProduct(const Window& of, const Shape& weights, bool transposed);

  int64_t segment_length() const { return depth / segments; }
  bool is_dense() const { return groups == 1 && rows == Rows::kInPlace; }
  bool goes_by_dots() const;
  // The time for one image, in products at the peak rate. Idle lanes count.
  double Cost() const;
  double CostOfPixel() const;

  // The batches are the groups, for each part of the output that a band may not cross.
  GemmShape shape() const;

  int64_t zero_floats() const;
  int64_t scratch_per_thread() const;

  // Gives `block`, which starts at `pixel`, its left operand.
  void FindRows(const float* input, const float* zeros, int64_t pixel, std::byte* scratch,
                simd::GemmBlock& block) const;

  const Window& window;
  int64_t groups;
  int64_t outputs;  // of a group
  int64_t depth;
  PaddedBand band;
  Rows rows = Rows::kInPlace;
  int64_t segments = 1;
  int64_t most_rows = kMostRowsPerTask;
  bool skips_padding = false;
};

absl::Status CheckConvolutionWeights(const Shape& weights, const Window& window, Integers kernel);

}  // namespace pteron::kernels
