// Choosing Winograd's method for one axis of a convolution, and sharing its work among threads.
#pragma once

#include <limits>

#include "kernels/core/kernel.h"
#include "kernels/native/convolution_product.h"
#include "kernels/simd/line_winograd.h"

namespace pteron::kernels {

class LineWinograd {
 public:
  // For a convolution that is not transposed.
  explicit LineWinograd(const ConvolutionProduct& product);

  // As ConvolutionProduct::Cost. It is infinite unless the method fits the window.
  double cost() const { return cost_; }

  ScratchSize scratch() const;
  // The caller has set the layer's tensors and its activation. `weights` are panels, or row-major
  // if the product goes by dots. `shared` is the shared scratch space.
  void Run(const Call& call, const float* weights, float* shared, simd::LineLayer layer) const;

 private:
  // Neighbouring pixels of neighbouring tiles.
  struct Block {
    int64_t tile;
    int64_t tiles;
    int64_t x;
    int64_t pixels;
  };

  bool FindAxes();
  double CostOfParts() const;

  // The parts that have all their taps, which come first.
  int64_t whole_parts() const;
  // A part of 4 taps has the inputs of the next tile's part before it. Along one line, a long
  // window then has each transformed once.
  bool shares_rows() const;
  int64_t rows_per_tile() const { return shares_rows() ? 1 : parts_.count; }
  // Of transformed inputs, at one point.
  int64_t RowsFor(int64_t tiles) const;
  // The floats of the input that so many neighbouring results read of a row, with its padding.
  int64_t Extent(int64_t pixels) const;
  int64_t outputs() const { return product_.groups * product_.outputs; }
  int64_t panel_width() const;
  int64_t panels() const;
  // Of one panel, for one tap along the axis.
  int64_t weights_per_tap() const;
  // Each of these is of one point.
  int64_t weight_floats() const;
  int64_t input_floats() const;
  int64_t sum_floats() const;

  // The transformed weights, and then the bias for each pixel of a block.
  int64_t layer_floats() const;
  // Otherwise each thread makes its own, which costs less than handing them between cores.
  bool shares_layer() const;

  // A piece is one part of one panel.
  void TransformWeights(const float* weights, int64_t begin, int64_t end, float* transformed) const;
  simd::LineTiles TransformInput(simd::LineLayer layer, const Block& block, float* scratch) const;
  simd::GemmBlock RowsOf(const Block& block, int64_t pitch, int64_t parts) const;
  void Multiply(const Block& block, const simd::LineTiles& in, const float* weights,
                const simd::LineTiles& sums, int64_t* tables) const;

  const ConvolutionProduct& product_;
  int64_t channels_;
  Window::Axis along_;
  Window::Axis across_;  // within a row
  int64_t lines_per_image_ = 1;
  simd::LineParts parts_;
  int64_t tiles_per_line_ = 0;
  // Of a block.
  int64_t most_tiles_ = 0;
  int64_t most_pixels_ = 0;
  double cost_ = std::numeric_limits<double>::infinity();
};

}  // namespace pteron::kernels
