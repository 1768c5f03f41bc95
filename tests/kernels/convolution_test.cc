// Each way to compute a convolution against plain loops, on every instruction set and thread count.
#include <cmath>

#include "kernels/simd/extensions.h"
#include "kernels/simd/simd.h"
#include "tests/kernels/run_kernel.h"
#include "tests/support.h"

namespace pteron::kernels {
namespace {

using test::Must;
using test::RandomFloats;

struct Layer {
  int64_t batch, height, width, inputs;
  int64_t outputs;  // 0 for a depthwise layer
  int64_t kernel, stride, pad_before, pad_after;
  int64_t dilation = 1;
  // The window may have one tap, and no padding, along the height (0) or the width (1).
  int flat_axis = -1;

  int64_t channels() const { return outputs == 0 ? inputs : outputs; }
  int64_t Kernel(int axis) const { return axis == flat_axis ? 1 : kernel; }
  int64_t taps() const { return Kernel(0) * Kernel(1); }
  int64_t Before(int axis) const { return axis == flat_axis ? 0 : pad_before; }
  int64_t After(int axis) const { return axis == flat_axis ? 0 : pad_after; }
  int64_t Size(int axis) const {
    const int64_t padded = (axis == 0 ? height : width) + Before(axis) + After(axis);
    return (padded - (Kernel(axis) - 1) * dilation - 1) / stride + 1;
  }
};

class Convolution {
 public:
  explicit Convolution(const Layer& layer)
      : l_(layer),
        shape_{l_.batch, l_.Size(0), l_.Size(1), l_.channels()},
        x_(RandomFloats(l_.batch * l_.height * l_.width * l_.inputs, 1)),
        weights_(RandomFloats(std::max<int64_t>(l_.outputs, 1) * l_.taps() * l_.inputs, 2)),
        bias_(RandomFloats(l_.channels(), 3)),
        residual_(RandomFloats(shape_.element_count(), 4)) {}

  std::vector<float> Run(int threads, bool with_residual) {
    const int64_t taps = l_.taps();
    const Tensor x = TensorOf(x_, {l_.batch, l_.height, l_.width, l_.inputs});
    const Tensor weights =
        TensorOf(weights_,
                 l_.outputs == 0 ? Shape{taps, l_.inputs} : Shape{1, l_.outputs, taps * l_.inputs});
    const Tensor bias = TensorOf(bias_, {l_.channels()});
    const Tensor residual = TensorOf(residual_, shape_);
    const Shape lists[] = {{l_.Kernel(0), l_.Kernel(1)},
                           {l_.stride, l_.stride},
                           {l_.Before(0), l_.Before(1), l_.After(0), l_.After(1)},
                           {l_.dilation, l_.dilation}};
    const auto run = [&](const auto& op) {
      return Must(RunKernel(op,
                            {.input = x,
                             .weights = weights,
                             .bias = &bias,
                             .residual = with_residual ? &residual : nullptr,
                             .activation = kLeaky,
                             .kernel = lists[0],
                             .strides = lists[1],
                             .pads = lists[2],
                             .dilations = lists[3]},
                            threads));
    };
    const Floats result =
        l_.outputs == 0 ? run(native::kDepthwiseConvolution) : run(native::kConvolution);
    EXPECT_EQ(result.tensor.shape, shape_);
    return result.values;
  }

  void SetWeight(int64_t i, float value) { weights_[i] = value; }

  double Plainly(int64_t i, bool with_residual) const {
    const int64_t channel = i % shape_[3];
    const int64_t pixel = i / shape_[3];
    double sum = bias_[channel] + (with_residual ? double{residual_[i]} : 0);
    for (int64_t tap = 0; tap < l_.taps(); ++tap) {
      const int64_t y = pixel / shape_[2] % shape_[1] * l_.stride - l_.Before(0) +
                        tap / l_.Kernel(1) * l_.dilation;
      const int64_t x =
          pixel % shape_[2] * l_.stride - l_.Before(1) + tap % l_.Kernel(1) * l_.dilation;
      if (y < 0 || y >= l_.height || x < 0 || x >= l_.width) continue;
      const float* in =
          &x_[((pixel / shape_[2] / shape_[1] * l_.height + y) * l_.width + x) * l_.inputs];
      if (l_.outputs == 0) sum += double{in[channel]} * weights_[tap * l_.inputs + channel];
      for (int64_t c = 0; l_.outputs > 0 && c < l_.inputs; ++c)
        sum += double{in[c]} * weights_[(channel * l_.taps() + tap) * l_.inputs + c];
    }
    return sum < 0 ? sum / 4 : sum;
  }

 private:
  static Tensor TensorOf(std::vector<float>& values, const Shape& shape) {
    return {DType::kFloat32, Layout::kRowMajor, shape, values.data()};
  }

  Layer l_;
  Shape shape_;
  std::vector<float> x_, weights_, bias_, residual_;
};

constexpr Layer kLayers[] = {
    // Winograd: one block of tiles and several, with short strips and several blocks of depth.
    {1, 15, 14, 70, 43, 3, 1, 1, 1},
    {2, 26, 24, 33, 48, 3, 1, 0, 2},
    // With 2, 3 and 4 tiles, and then those of a batch.
    {1, 4, 8, 130, 140, 3, 1, 1, 1},
    {1, 12, 4, 100, 75, 3, 1, 1, 1},
    {1, 8, 7, 130, 140, 3, 1, 1, 1},
    {3, 8, 7, 130, 140, 3, 1, 1, 1},
    // As dot products: in place, and with windows.
    {1, 5, 7, 70, 1, 1, 1, 0, 0},
    {1, 9, 30, 1, 1, 7, 1, 3, 3},
    {2, 9, 14, 8, 7, 5, 1, 2, 1},
    {1, 7, 9, 35, 3, 3, 2, 1, 1},
    // With windows that cross one edge, both edges, or lie in the padding.
    {2, 11, 50, 3, 20, 3, 1, 1, 2},
    {1, 5, 3, 2, 16, 6, 2, 7, 8},
    // In place, with gaps between the windows, and with more padding than pixels.
    {1, 13, 14, 5, 9, 2, 3, 1, 1},
    {2, 5, 7, 20, 30, 1, 1, 0, 0},
    {1, 19, 21, 3, 17, 7, 2, 3, 2},
    {1, 3, 2, 1, 5, 5, 1, 4, 4},
    {1, 9, 9, 16, 20, 3, 2, 1, 1},
    // In bands: pieces of wide lines with and without an edge, several lines, and dilated.
    {2, 5, 450, 3, 24, 3, 1, 1, 1},
    {1, 9, 401, 4, 5, 3, 2, 0, 1},
    {1, 40, 13, 8, 8, 3, 1, 1, 1},
    {1, 20, 23, 5, 12, 3, 1, 2, 2, 2},
    {1, 9, 9, 4, 20, 3, 1, 30, 30, 30},
    // With only the windows at the sides copied: several, of one side, strided and dilated.
    {1, 12, 131, 3, 40, 7, 1, 3, 3},
    {1, 9, 230, 2, 33, 5, 2, 4, 0},
    {2, 40, 37, 3, 16, 3, 2, 0, 2},
    {1, 45, 30, 5, 17, 3, 1, 4, 3, 2},
    // With taps that lie in the padding for some tiles, or for all, in one pass and in several.
    {2, 16, 16, 150, 40, 3, 1, 12, 12, 12},
    {1, 9, 33, 40, 5, 3, 1, 24, 24, 24},
    // Winograd with dilations, of which the sizes are multiples or not.
    {2, 16, 24, 40, 48, 3, 1, 2, 2, 2},
    {1, 37, 26, 70, 43, 3, 1, 3, 1, 3},
    // Winograd with one panel.
    {1, 20, 22, 24, 16, 3, 1, 1, 1},
    // Winograd along one axis: each size of group, several groups, dilated, and down the columns.
    {2, 1, 403, 50, 70, 3, 1, 1, 1, 1, 0},
    {1, 3, 150, 64, 44, 5, 1, 4, 0, 1, 0},
    {1, 1, 410, 48, 64, 4, 1, 0, 0, 1, 0},
    {2, 1, 500, 35, 40, 11, 1, 15, 15, 3, 0},
    {1, 130, 3, 48, 50, 7, 1, 3, 2, 1, 1},
    // With rows that its parts share, in one line and in several.
    {1, 1, 300, 24, 20, 31, 1, 15, 15, 1, 0},
    {3, 90, 1, 32, 16, 64, 1, 31, 32, 1, 1},
    // Down the rows of a window with two axes: each size of part, whole and not.
    {2, 22, 19, 32, 40, 2, 1, 1, 0},
    {1, 41, 130, 10, 12, 3, 1, 1, 1},
    {2, 17, 21, 12, 20, 5, 1, 2, 2},
    {1, 30, 23, 7, 12, 6, 1, 2, 3},
    {1, 25, 150, 1, 16, 8, 1, 0, 0},
    {1, 19, 18, 3, 33, 9, 1, 4, 4},
    // With a stride, a dilation, more padding than window, and as dot products.
    {2, 39, 40, 32, 64, 3, 2, 1, 1},
    {1, 32, 30, 24, 40, 4, 2, 1, 1},
    {1, 63, 210, 3, 40, 7, 2, 3, 3},
    {1, 47, 50, 9, 24, 8, 3, 0, 4},
    {1, 1, 900, 40, 50, 8, 4, 2, 2, 1, 0},
    {1, 27, 33, 16, 24, 5, 1, 6, 6, 3},
    {1, 12, 20, 16, 24, 5, 1, 0, 130},
    {1, 30, 41, 30, 3, 9, 1, 4, 4},
    // With more channels than there are constant zeros.
    {1, 3, 4, 2100, 17, 2, 1, 1, 0},
    // Depthwise, by lines and through a row table.
    {2, 9, 17, 21, 0, 3, 1, 1, 1},
    {1, 9, 17, 8, 0, 3, 2, 0, 1},
    {1, 6, 9, 40, 0, 5, 1, 2, 2},
    {1, 11, 20, 3, 0, 5, 2, 2, 1},
    {1, 8, 8, 19, 0, 7, 1, 3, 3},
    {1, 9, 9, 19, 0, 4, 3, 1, 1},
    // By reaches: dilated, larger than the image, in several spans of channels, and all padding.
    {2, 9, 17, 128, 0, 3, 1, 6, 6, 6},
    {1, 6, 7, 100, 0, 9, 2, 4, 5},
    {1, 8, 9, 300, 0, 5, 1, 4, 4, 2},
    {1, 3, 4, 64, 0, 4, 1, 6, 6},
    // Along one axis: long and dilated, down the columns, and around as many taps as outputs.
    {2, 2, 40, 29, 0, 15, 1, 7, 7, 1, 0},
    {1, 1, 75, 32, 0, 3, 1, 8, 0, 4, 0},
    {2, 17, 5, 40, 0, 3, 1, 1, 1, 1, 1},
    {1, 30, 3, 33, 0, 11, 1, 12, 9, 2, 1},
    {2, 9, 70, 32, 0, 5, 1, 1, 2, 1, 1},
    {2, 16, 129, 27, 0, 4, 1, 0, 0, 1, 1},
    {1, 16, 4, 16, 0, 6, 1, 3, 2, 1, 1},
    {1, 15, 4, 19, 0, 2, 1, 1, 0, 1, 1},
    // By joined pixels: of one channel, of a part of a vector, in pieces with and without an edge,
    // dilated, with pieces in the padding, and of many channels.
    {2, 5, 140, 1, 0, 3, 1, 1, 1},
    {1, 6, 33, 1, 0, 5, 1, 2, 2},
    {1, 4, 531, 3, 0, 4, 1, 2, 1},
    {2, 9, 27, 5, 0, 3, 1, 0, 0, 2},
    {1, 1, 50, 2, 0, 9, 1, 300, 280, 3, 0},
    {1, 12, 9, 20, 0, 2, 1, 0, 0},
    {1, 20, 21, 70, 0, 9, 1, 4, 4},
    // With groups of pixels that touch no edge.
    {1, 7, 24, 19, 0, 5, 1, 2, 2},
    {1, 7, 45, 19, 0, 5, 2, 2, 2},
    {1, 9, 24, 19, 0, 7, 1, 3, 3},
    // With a whole vector and a part of one after the last cache line of channels.
    {1, 7, 24, 43, 0, 5, 1, 2, 2},
};

TEST(Convolution, MatchesPlainLoopsAndIsTheSameOnAnyNumberOfThreads) {
  for (const Layer& layer : kLayers) {
    const bool with_residual = (&layer - kLayers) % 2 == 0;
    Convolution convolution(layer);
    std::vector<double> plain;
    for (const std::string_view target : simd::PlainTargets()) {
      ASSERT_TRUE(simd::ForceTarget(target));
      SCOPED_TRACE(Text(target, ", layer ", &layer - kLayers));
      const std::vector<float> result = convolution.Run(1, with_residual);
      while (plain.size() < result.size())
        plain.push_back(convolution.Plainly(std::ssize(plain), with_residual));
      const float largest = std::ranges::max(result);
      for (size_t i = 0; i < result.size(); ++i)
        ASSERT_NEAR(result[i], plain[i], 1e-5 * largest) << i;
      for (const int threads : {2, 5}) EXPECT_EQ(convolution.Run(threads, with_residual), result);
    }
  }
  simd::ForceTarget("");
}

// An infinite weight shows which tiles have left its tap out, as NaN where they have not.
TEST(Convolution, ThreadsHaveNoSayInWhichPaddingIsLeftOut) {
  for (const Layer& layer :
       {Layer{1, 17, 19, 64, 70, 3, 1, 12, 12, 12}, Layer{1, 11, 13, 64, 40, 3, 1, 9, 9, 9},
        Layer{3, 13, 13, 96, 130, 3, 2, 1, 1}}) {
    Convolution convolution(layer);
    convolution.SetWeight(0, INFINITY);
    const auto nans = [&](int threads) {
      std::vector<bool> places;
      for (const float x : convolution.Run(threads, false)) places.push_back(std::isnan(x));
      return places;
    };
    const std::vector<bool> alone = nans(1);
    for (const int threads : {2, 3, 7}) EXPECT_TRUE(nans(threads) == alone) << threads;
  }
}

}  // namespace
}  // namespace pteron::kernels
