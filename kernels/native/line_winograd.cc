#include "kernels/native/line_winograd.h"

#include "base/arithmetic.h"
#include "kernels/core/gemm.h"
#include "kernels/core/packing.h"

namespace pteron::kernels {
namespace {

// Transforming a weight costs about as much as using it for this many tiles, and transforming a
// tile's channel as much as this many products.
constexpr double kTilesPerLineWeights = 20;
constexpr double kProductsPerLineTransform = 60;
constexpr double kLeastLineGain = 1.15;
// The transformed weights of one layer take scratch space.
constexpr double kMostTransformedWeights = 1 << 21;
constexpr int64_t kSlotsPerBlock = 48;

}  // namespace

LineWinograd::LineWinograd(const Window& window, int64_t outputs)
    : inputs_(window.channels()), outputs_(outputs) {
  int64_t pixels = 1;
  for (const Window::Axis& axis : window.axes()) {
    const bool slides = axis.kernel >= 3 && axis.kernel == window.taps();
    if (axis.stride != 1 || (!slides && (axis.kernel != 1 || axis.output != axis.input))) return;
    inner_ = slides ? 1 : inner_ * axis.input;
    pixels *= axis.output;
    if (slides) axis_ = axis;
  }
  if (axis_.kernel < 3 || pixels == 0) return;
  group_taps_ = axis_.kernel == 3 || axis_.kernel == 5 ? axis_.kernel : simd::kLineTile;
  groups_ = CeilDiv(axis_.kernel, group_taps_);
  slots_per_line_ = CeilDiv(axis_.output, axis_.dilation * simd::kLineTile) + groups_ - 1;

  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const double slots = real(pixels / axis_.output) * real(axis_.dilation) * real(slots_per_line_);
  const double per_tap = real(inputs_) * real(RoundUp(outputs, 8));
  const double weights = real(points() * groups_) * per_tap;
  const double cost =
      (slots + kTilesPerLineWeights) * weights +
      slots * kProductsPerLineTransform * real(RoundUp(inputs_, 16) + RoundUp(outputs, 16));
  pays_ = weights <= kMostTransformedWeights &&
          kLeastLineGain * cost < real(pixels) * real(axis_.kernel) * per_tap;
  if (pays_) slots_ = window.output_pixels() / axis_.output * axis_.dilation * slots_per_line_;
}

// The extra cache line keeps the points out of each other's cache sets.
int64_t LineWinograd::weight_floats() const { return PackedSize(outputs_, groups_ * inputs_) + 16; }
int64_t LineWinograd::input_floats() const {
  return RoundUp((kSlotsPerBlock + groups_ - 1) * inputs_, 32) + 16;
}
int64_t LineWinograd::sum_floats() const { return RoundUp(kSlotsPerBlock * outputs_, 32) + 16; }

ScratchSize LineWinograd::scratch() const {
  return {points() * weight_floats() * 4, points() * (input_floats() + sum_floats()) * 4};
}

void LineWinograd::Run(const Call& call, const float* weights, float* transformed,
                       simd::LineLayer layer) const {
  layer.group_taps = group_taps_;
  layer.length = axis_.input;
  layer.out_length = axis_.output;
  layer.inner = inner_;
  layer.dilation = axis_.dilation;
  layer.pad_before = axis_.pad_before;
  layer.inputs = inputs_;
  layer.outputs = outputs_;
  layer.slots_per_line = slots_per_line_;

  const int64_t per_tap = inputs_ * simd::kPanelWidth;
  call.ForRanges(CeilDiv(outputs_, simd::kPanelWidth) * groups_, per_tap * points() / 4,
                 [&](int64_t begin, int64_t end, int) {
                   for (int64_t i = begin; i < end; ++i) {
                     const int64_t tap = i % groups_ * group_taps_;
                     simd::TransformLineWeights(
                         group_taps_, weights + (i / groups_ * axis_.kernel + tap) * per_tap,
                         axis_.kernel - tap, per_tap, transformed + i * per_tap, weight_floats());
                   }
                 });

  // The last slots of the last line have only inputs.
  const int64_t slots = slots_ - (groups_ - 1);
  const int64_t blocks =
      std::min(RoundUp(CeilDiv(slots, kSlotsPerBlock), call.thread_count()), slots);
  call.ForEach(blocks, [&](int64_t block, int thread) {
    const int64_t first = slots * block / blocks;
    const int64_t count = slots * (block + 1) / blocks - first;
    auto* const scratch = call.thread_scratch<float>(thread);
    const simd::LineSlots in{first, count + groups_ - 1, scratch, input_floats()};
    const simd::LineSlots sums{first, count, scratch + points() * in.stride, sum_floats()};
    simd::TransformLineInput(layer, in);
    for (int64_t point = 0; point < points(); ++point) {
      simd::GemmBlock product =
          DenseGemm(in.data + point * in.stride, transformed + point * weight_floats(),
                    sums.data + point * sums.stride, count, outputs_, groups_ * inputs_);
      product.left_stride = inputs_;
      simd::Gemm(product);
    }
    simd::FinishLineTiles(layer, sums);
  });
}

}  // namespace pteron::kernels
