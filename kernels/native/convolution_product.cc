#include "kernels/native/convolution_product.h"

#include "base/arithmetic.h"
#include "kernels/core/packing.h"

namespace pteron::kernels {
namespace {

// With fewer channels, a row table would have an entry for every few multiplications.
constexpr int64_t kFewestChannelsForTaps = 16;
constexpr int64_t kPatchFloatsPerTask = 16384;
constexpr int64_t kFewestChannelsToSkip = 32;
// Of the taps, those that are not padding. A band multiplies all the padding.
constexpr double kLeastShareForBand = 0.65;
constexpr double kMostShareToSkip = 0.97;

// As GemmBlock::zero_rows. With a large dilation, most taps lie in the padding.
const uint8_t* CountZeroRows(const simd::GemmBlock& block, const float* zeros, uint8_t* counts) {
  int count = 0;
  for (int64_t i = block.segments * block.rows - 1; i >= 0; --i) {
    count = block.row_table[i] == zeros ? std::min(count + 1, 255) : 0;
    counts[i] = static_cast<uint8_t>(count);
  }
  return counts;
}

}  // namespace

ConvolutionProduct::ConvolutionProduct(const Window& of, const Shape& weights, bool transposed)
    : window(of),
      groups(weights[0]),
      outputs(weights[1]),
      depth(weights[2]),
      band(of, groups, outputs) {
  if (window.IsPointwise()) return;
  const int64_t inputs = depth / window.taps();
  const auto would_skip = [&](double most_share) {
    return inputs >= kFewestChannelsToSkip && (transposed || window.ShareInside() < most_share);
  };
  if (!transposed && band.suits() && !would_skip(kLeastShareForBand)) {
    rows = Rows::kBand;
    segments = band.segments();
  } else if (transposed || groups > 1 || inputs >= kFewestChannelsForTaps) {
    rows = Rows::kTaps;
    segments = window.taps();
    most_rows = window.PixelsPerTable();
    skips_padding = would_skip(kMostShareToSkip);
  } else {
    rows = Rows::kPatches;
    most_rows = std::clamp<int64_t>(kPatchFloatsPerTask / (depth + 1) / 24, 1, 8) * 24;
  }
}

bool ConvolutionProduct::goes_by_dots() const {
  return groups == 1 && GoesByDots(outputs, segments, segment_length());
}

double ConvolutionProduct::CostOfPixel() const {
  return static_cast<double>(depth) *
         static_cast<double>(goes_by_dots() ? 3 * outputs : groups * RoundUp(outputs, 8));
}

double ConvolutionProduct::Cost() const {
  double cost = CostOfPixel() * (skips_padding ? window.ShareInside() : 1);
  for (const Window::Axis& axis : window.axes()) cost *= static_cast<double>(axis.output);
  return cost;
}

GemmShape ConvolutionProduct::shape() const {
  const int64_t pixels = window.output_pixels();
  if (rows != Rows::kBand) return {groups, pixels, outputs, depth, most_rows, skips_padding};
  return {pixels / band.rows_per_batch() * groups, band.rows_per_batch(), outputs, depth,
          most_rows};
}

int64_t ConvolutionProduct::zero_floats() const { return RoundUp(window.channels(), 16); }

int64_t ConvolutionProduct::scratch_per_thread() const {
  if (rows == Rows::kBand) return band.scratch_per_thread();
  if (rows == Rows::kTaps)
    return RoundUp(most_rows * segments * int64_t{sizeof(float*) + sizeof(uint8_t)}, 64);
  return rows == Rows::kPatches ? RoundUp(most_rows * depth, 16) * 4 : 0;
}

void ConvolutionProduct::FindRows(const float* input, const float* zeros, int64_t pixel,
                                  std::byte* scratch, simd::GemmBlock& block) const {
  block.segments = segments;
  block.segment_length = segment_length();
  switch (rows) {
    case Rows::kInPlace:
      block.left = input + pixel * window.channels();
      block.left_stride = window.channels();
      return;
    case Rows::kBand:
      return band.FindRows(input, pixel, scratch, block);
    case Rows::kPatches:
      block.left = reinterpret_cast<float*>(scratch);
      block.left_stride = depth;
      return window.CopyPatches(input, pixel, block.rows, reinterpret_cast<float*>(scratch));
    case Rows::kTaps:
      block.row_table = reinterpret_cast<const float**>(scratch);
      window.FillRowTable(input, zeros, pixel, block.rows,
                          reinterpret_cast<const float**>(scratch));
      if (!skips_padding) return;
      block.zero_rows = CountZeroRows(
          block, zeros,
          reinterpret_cast<uint8_t*>(scratch + most_rows * segments * sizeof(float*)));
  }
}

absl::Status CheckConvolutionWeights(const Shape& weights, const Window& window, Integers kernel) {
  PTERON_REQUIRE(weights.rank() == 3 && weights[0] > 0 && weights[2] % window.taps() == 0,
                 "weights of shape ", weights, " do not fit a window of ", kernel);
  const int64_t inputs = weights[0] * (weights[2] / window.taps());
  PTERON_REQUIRE(inputs == window.channels(), "the input has ", window.channels(),
                 " channels, and the weights are for ", inputs);
  return absl::OkStatus();
}

}  // namespace pteron::kernels
