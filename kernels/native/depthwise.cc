// Convolution of channels-last tensors with one filter for each channel.
#include "kernels/native/depthwise.h"

#include <optional>

#include "base/arithmetic.h"
#include "kernels/core/gemm.h"
#include "kernels/core/table.h"
#include "kernels/native/window_blocks.h"
#include "kernels/simd/axis_filter.h"
#include "kernels/simd/elements.h"
#include "kernels/simd/simd.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// Each run of lines is passed to `finish`, as its first pixel and its length.
void ConvolveLines(const Call& call, const Args<native::DepthwiseConvolution>& args,
                   const Window& window, const float* zeros, Activation activation,
                   absl::FunctionRef<void(int64_t, int64_t)> finish) {
  const Window::Axis& height = window.axes()[1];
  const Window::Axis& width = window.axes()[2];
  const int64_t channels = window.channels();
  call.ForRanges(
      window.output_pixels() / width.output, width.output * channels * window.taps() / 8,
      [&](int64_t begin, int64_t end, int) {
        const simd::DepthwiseLine line = LineOf(args.weights, args.bias, window, zeros, activation);
        for (int64_t i = begin, lines = 0; i < end; i += lines) {
          lines = std::min({LinesAtOnce(height), end - i, height.output - i % height.output});
          const int64_t image = i / height.output * height.input * width.input * channels;
          FilterLines(line, height, {args.input.as<float>() + image, height.input},
                      i % height.output, lines,
                      call.output().as<float>() + i * width.output * channels);
          finish(i * width.output, lines * width.output);
        }
      });
}

// The only axis along which the window has several taps, if an AxisFilter suits it.
std::optional<int> FilteredAxis(const Window& window) {
  std::optional<int> found;
  for (int i = 0; i < 3; ++i) {
    const Window::Axis& axis = window.axes()[i];
    if (axis.stride != 1) return std::nullopt;
    if (axis.kernel == 1 && axis.output == axis.input) continue;
    if (found || axis.output < axis.dilation * simd::DepthwiseLine::kFewestPixels)
      return std::nullopt;
    found = i;
  }
  return window.channels() >= simd::AxisFilter::kFewestChannels ? found : std::nullopt;
}

// With `finish` as above, which must apply any activation that is no clamp.
void ConvolveAlongAxis(const Call& call, const Args<native::DepthwiseConvolution>& args,
                       const Window& window, int index, const float* zeros, Activation clamp,
                       absl::FunctionRef<void(int64_t, int64_t)> finish) {
  constexpr int64_t kMostPixels = 64;
  const Window::Axis& axis = window.axes()[index];
  const int64_t channels = window.channels();
  int64_t inner = 1;
  for (int i = index + 1; i < 3; ++i) inner *= window.axes()[i].output;
  const int64_t step = simd::AxisFilter::kAtOnce * axis.dilation;
  const int64_t pieces = CeilDiv(axis.output, step);
  const int64_t spans = CeilDiv(inner, kMostPixels);
  const auto convolve = [&](int64_t first, int64_t last, int) {
    for (int64_t i = first; i < last; ++i) {
      const int64_t outer = i / spans / pieces;
      const int64_t begin = i / spans % pieces * step;
      const int64_t end = std::min(begin + step, axis.output);
      const int64_t pixel = i % spans * kMostPixels;
      const int64_t pixels = std::min(kMostPixels, inner - pixel);
      const int64_t origin = outer * axis.output * inner + pixel;
      simd::FilterAlongAxis(
          {.input = args.input.as<float>() + (outer * axis.input * inner + pixel) * channels,
           .length = axis.input,
           .pixels = pixels,
           .channels = channels,
           .pitch = inner * channels,
           .taps = axis.kernel,
           .dilation = axis.dilation,
           .pad_before = axis.pad_before,
           .zeros = zeros,
           .weights = args.weights.as<float>(),
           .bias = FloatsOf(args.bias),
           .clamp = clamp,
           .out = call.output().as<float>() + origin * channels},
          begin, end);
      const int64_t together = spans == 1 ? end - begin : 1;
      for (int64_t at = begin; at < end; at += together)
        finish(origin + at * inner, together * pixels);
    }
  };
  call.ForRanges(window.output_pixels() / inner / axis.output * pieces * spans,
                 step * std::min(inner, kMostPixels) * channels * axis.kernel / 8, convolve);
}

// [rows, channels] as [rows, times * channels]. Null stays null.
const float* Repeated(const float* values, int64_t rows, int64_t channels, int64_t times,
                      float* target) {
  if (values == nullptr || times <= 1) return values;
  for (int64_t i = 0; i < rows * times; ++i)
    std::copy_n(values + i / times * channels, channels, target + i * channels);
  return target;
}

// With `finish` and `clamp` as above.
void ConvolveBlocks(const Call& call, const Args<native::DepthwiseConvolution>& args,
                    const Window& window, const WindowBlocks& blocks, const float* zeros,
                    Activation clamp, absl::FunctionRef<void(int64_t, int64_t)> finish) {
  const int64_t channels = window.channels();
  const int64_t times = blocks.joined();
  float* const spare = call.shared_scratch<float>() + blocks.scratch().shared / 4;
  const float* const bias = Repeated(FloatsOf(args.bias), 1, channels, times, spare);
  const float* const weights =
      Repeated(args.weights.as<float>(), window.taps(), channels, times, spare + times * channels);
  blocks.ForEach(call, args.input.as<float>(), zeros,
                 [&](const simd::WindowBlock& block, int64_t first) {
                   simd::WindowWeightedSum(block, weights, bias, clamp);
                   finish(first, block.pixels);
                 });
}

enum class DepthwiseWay : uint8_t { kLines, kAlongAxis, kBlocks };

DepthwiseWay FastestWay(const Window& window, const WindowBlocks& blocks) {
  const bool suits_lines =
      GoesByLines(window) && window.axes()[2].output >= simd::DepthwiseLine::kFewestPixels;
  if (suits_lines && window.channels() >= simd::DepthwiseLine::kFewestChannels)
    return DepthwiseWay::kLines;
  if (blocks.joined() > 0) return DepthwiseWay::kBlocks;
  if (suits_lines) return DepthwiseWay::kLines;
  return FilteredAxis(window) ? DepthwiseWay::kAlongAxis : DepthwiseWay::kBlocks;
}

absl::Status DepthwiseConvolution(Call& call, const Args<native::DepthwiseConvolution>& args) {
  PTERON_ASSIGN_OR_RETURN(const Window window, Window::Of(args, Window::Mode::kFloor));
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(args.activation));
  const int64_t channels = window.channels();
  const WindowBlocks blocks(window);
  const DepthwiseWay way = FastestWay(window, blocks);
  if (call.planning()) {
    PTERON_REQUIRE(args.weights.shape == Shape({window.taps(), channels}), "the input has ",
                   channels, " channels and the window ", window.taps(),
                   " taps, but the weights are ", args.weights.shape);
    PTERON_RETURN_IF_ERROR(
        CheckBiasAndResidual(args.bias, args.residual, window.OutputShape(channels)));
    call.DeclareProducts(window.taps());
    ScratchSize scratch = blocks.scratch();
    if (blocks.joined() > 1) scratch.shared += (window.taps() + 1) * blocks.joined() * channels * 4;
    if (way != DepthwiseWay::kBlocks) scratch = {.shared = blocks.padding_bytes()};
    return call.Declare(DType::kFloat32, window.OutputShape(channels), scratch);
  }
  const float* const padding = Zeros(channels, call.shared_scratch<float>());
  const bool waits = args.residual != nullptr || activation.kind != Activation::Kind::kClamp;
  const Activation at_once = waits ? Activation() : activation;
  const auto finish = [&](int64_t first, int64_t count) {
    float* const out = call.output().as<float>() + first * channels;
    if (args.residual) {
      simd::Binary(simd::ElementOp::kAdd, out, FloatsOf(args.residual) + first * channels, out,
                   count * channels);
    }
    if (waits && activation.kind != Activation::Kind::kNone)
      simd::Activate(activation, out, out, count * channels);
  };
  if (way == DepthwiseWay::kLines) {
    ConvolveLines(call, args, window, padding, at_once, finish);
  } else if (way == DepthwiseWay::kAlongAxis) {
    ConvolveAlongAxis(call, args, window, *FilteredAxis(window), padding, at_once, finish);
  } else {
    ConvolveBlocks(call, args, window, blocks, padding, at_once, finish);
  }
  return absl::OkStatus();
}

constexpr Kernel kDepthwiseKernels[] = {
    PTERON_KERNEL(native::kDepthwiseConvolution, DepthwiseConvolution(call, args)),
};

}  // namespace

bool GoesByLines(const Window& window) {
  const auto& [depth, height, width] = window.axes();
  return depth.input == 1 && depth.output == 1 && depth.kernel == 1 && depth.pad_before == 0 &&
         width.dilation == 1 && simd::DepthwiseLineFits(height.kernel, width.kernel, width.stride);
}

simd::DepthwiseLine LineOf(const Tensor& weights, const Tensor* bias, const Window& window,
                           const float* zeros, Activation activation) {
  const Window::Axis& width = window.axes()[2];
  return {.row_count = window.axes()[1].kernel,
          .kernel_width = width.kernel,
          .stride = width.stride,
          .pad_left = width.pad_before,
          .in_width = width.input,
          .out_width = width.output,
          .channels = weights.shape.back(),
          .zeros = zeros,
          .weights = weights.as<float>(),
          .bias = FloatsOf(bias),
          .activation = activation};
}

int64_t LinesAtOnce(const Window::Axis& height) {
  const bool overlap = height.stride == 1 && height.dilation == 1;
  return overlap && height.kernel < simd::DepthwiseLine::kMostRows ? 2 : 1;
}

void FilterLines(simd::DepthwiseLine line, const Window::Axis& height, LineRing source,
                 int64_t first, int64_t count, float* out) {
  for (int64_t i = 0, lines = 0; i < count; i += lines) {
    lines = std::min(LinesAtOnce(height), count - i);
    for (int64_t row = 0; row < height.kernel + lines - 1; ++row) {
      const int64_t y = (first + i) * height.stride - height.pad_before + row * height.dilation;
      line.rows[row] = y < 0 || y >= height.input
                           ? nullptr
                           : source.start + y % source.lines * line.in_width * line.channels;
    }
    line.out = out + i * line.out_width * line.channels;
    lines == 2 ? simd::DepthwisePair(line) : simd::Depthwise(line);
  }
}

KernelList DepthwiseKernels() { return {kLinked<kDepthwiseKernels>}; }

}  // namespace pteron::kernels
