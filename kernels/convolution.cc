// Convolution of channels-last tensors with one to three spatial dimensions.
#include "base/arithmetic.h"
#include "kernels/gemm.h"
#include "kernels/packing.h"
#include "kernels/table.h"
#include "kernels/window.h"
#include "kernels/winograd.h"

namespace pteron::kernels {
namespace {

// With fewer channels a row table would have an entry for every few multiplications, and copying
// the windows out is cheaper.
constexpr int64_t kFewestChannelsForTable = 16;
constexpr int64_t kPatchFloatsPerTask = 8192;

// How the rows of the product are found.
enum class Rows { kInPlace, kPatches, kTable };

// Both kernels take (x, weights, bias, residual, activation, kernel, strides, pads, dilations,
// ...).
constexpr size_t kWindowArguments = 5;

// Scratch space starts with room for a row of zeros, in whole cache lines.
int64_t PaddingFloats(const Window& window) { return RoundUp(window.channels(), 16); }

// Constant zeros, where they are enough, can stay in every thread's cache.
const float* ZeroPadding(const Call& call, const Window& window) {
  alignas(64) static constexpr float kZeros[2048] = {};
  if (window.channels() <= std::ssize(kZeros)) return kZeros;
  std::fill_n(call.shared_scratch<float>(), window.channels(), 0.0F);
  return call.shared_scratch<float>();
}

// (..., transposed). The weights are [groups, outputs of a group, taps * inputs of a group].
absl::Status Convolution(Call& call) {
  const bool transposed = call.flag(9);
  PTERON_ASSIGN_OR_RETURN(
      const Window window,
      Window::FromCall(call, kWindowArguments,
                       transposed ? Window::Mode::kTransposed : Window::Mode::kFloor));
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(call.reals(4)));
  const Tensor& weights = call.tensor(1);
  PTERON_REQUIRE(
      weights.rank() == 3 && weights.shape[0] > 0 && weights.shape[2] % window.taps() == 0,
      "weights of shape ", weights.shape, " do not fit a window of ", call.integers(5));
  const int64_t groups = weights.shape[0];
  const int64_t outputs = weights.shape[1];
  const int64_t depth = weights.shape[2];
  const int64_t inputs = depth / window.taps();
  PTERON_REQUIRE(inputs * groups == window.channels(), "the input has ", window.channels(),
                 " channels, and the weights are for ", inputs * groups);

  const bool is_plain = groups == 1 && !transposed;
  Rows rows = Rows::kTable;
  if (inputs < kFewestChannelsForTable && is_plain) rows = Rows::kPatches;
  if (window.IsPointwise()) rows = Rows::kInPlace;
  int64_t most_rows = rows == Rows::kTable ? window.PixelsPerTable() : kMostRowsPerTask;
  if (rows == Rows::kPatches) {
    most_rows = std::clamp<int64_t>(kPatchFloatsPerTask / (depth + 1) / 24, 1, 8) * 24;
  }
  if (call.planning()) {
    const Shape shape = window.OutputShape(groups * outputs);
    PTERON_RETURN_IF_ERROR(call.Declare(DType::kFloat32, shape));
    PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(call, 2, shape));
    call.DeclareProducts(depth);
    const int64_t row_bytes =
        rows == Rows::kPatches ? depth * 4 : window.taps() * int64_t{sizeof(float*)};
    const Winograd winograd(window, outputs);
    return call.Declare(
        DType::kFloat32, shape,
        {PaddingFloats(window) * 4 + PackingScratch(weights),
         is_plain && winograd.pays() ? winograd.scratch_per_thread() : most_rows * row_bytes});
  }

  const float* const padding = ZeroPadding(call, window);
  const float* const packed =
      Packed(call, weights, call.shared_scratch<float>() + PaddingFloats(window));
  if (const Winograd winograd(window, outputs); is_plain && winograd.pays()) {
    winograd.Run(call, {.input = call.floats(0),
                        .zeros = padding,
                        .weights = packed,
                        .bias = call.floats(2),
                        .residual = call.floats(3),
                        .activation = activation,
                        .out = call.output().as<float>()});
    return absl::OkStatus();
  }
  const GemmShape shape{groups, window.output_pixels(), outputs, depth, most_rows};
  ForEachGemmTask(call, shape, [&](const GemmTask& task, int slot) {
    const int64_t channel = task.batch * outputs;
    const float* const input = call.floats(0) + task.batch * inputs;
    simd::GemmBlock block = DenseGemm(
        rows == Rows::kInPlace ? input : nullptr, packed + task.batch * PackedSize(outputs, depth),
        call.output().as<float>() + channel, shape.rows, outputs, depth);
    block.left_stride = window.channels();
    block.out_stride = groups * outputs;
    if (call.has(2)) block.bias = call.floats(2) + channel;
    if (call.has(3)) block.residual = call.floats(3) + channel;
    block.activation = activation;
    block = task.PartOf(block);
    if (rows == Rows::kPatches) {
      window.CopyPatches(input, task.row, task.rows, call.thread_scratch<float>(slot));
      block.left = call.thread_scratch<float>(slot);
      block.left_stride = depth;
    } else if (rows == Rows::kTable) {
      window.FillRowTable(input, padding, task.row, task.rows,
                          call.thread_scratch<const float*>(slot));
      block.row_table = call.thread_scratch<const float*>(slot);
      block.segments = window.taps();
      block.segment_length = inputs;
    }
    simd::Gemm(block);
  });
  return absl::OkStatus();
}

bool GoesByLines(const Window& window) {
  const auto& [depth, height, width] = window.axes();
  return depth.input == 1 && depth.output == 1 && depth.kernel == 1 && depth.pad_before == 0 &&
         width.dilation == 1 && width.output >= 4 &&
         simd::DepthwiseLineFits(height.kernel, width.kernel, width.stride);
}

// Each line is passed to `finish`, as its first pixel and its length.
void ConvolveLines(const Call& call, const Window& window, const float* zeros,
                   Activation activation, absl::FunctionRef<void(int64_t, int64_t)> finish) {
  const Window::Axis& height = window.axes()[1];
  const Window::Axis& width = window.axes()[2];
  const int64_t channels = window.channels();
  call.ForRanges(window.output_pixels() / width.output, width.output * channels * window.taps() / 8,
                 [&](int64_t begin, int64_t end, int) {
                   simd::DepthwiseLine line{{},
                                            height.kernel,
                                            width.kernel,
                                            width.stride,
                                            width.pad_before,
                                            width.input,
                                            width.output,
                                            channels,
                                            zeros,
                                            call.floats(1),
                                            call.floats(2),
                                            activation};
                   for (int64_t i = begin; i < end; ++i) {
                     for (int64_t row = 0; row < height.kernel; ++row) {
                       const int64_t y = i % height.output * height.stride - height.pad_before +
                                         row * height.dilation;
                       line.rows[row] =
                           y < 0 || y >= height.input
                               ? nullptr
                               : call.floats(0) + (i / height.output * height.input + y) *
                                                      width.input * channels;
                     }
                     line.out = call.output().as<float>() + i * width.output * channels;
                     simd::Depthwise(line);
                     finish(i * width.output, width.output);
                   }
                 });
}

// One filter for each channel. The weights are [taps, channels].
absl::Status DepthwiseConvolution(Call& call) {
  PTERON_ASSIGN_OR_RETURN(const Window window,
                          Window::FromCall(call, kWindowArguments, Window::Mode::kFloor));
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(call.reals(4)));
  const int64_t channels = window.channels();
  const int64_t step = window.PixelsPerTable();
  if (call.planning()) {
    PTERON_REQUIRE(call.tensor(1).shape == Shape({window.taps(), channels}), "the input has ",
                   channels, " channels and the window ", window.taps(),
                   " taps, but the weights are ", call.tensor(1).shape);
    PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(call, 2, window.OutputShape(channels)));
    call.DeclareProducts(window.taps());
    return call.Declare(DType::kFloat32, window.OutputShape(channels),
                        {channels * 4, step * window.taps() * int64_t{sizeof(float*)}});
  }
  const float* const padding = ZeroPadding(call, window);
  const Activation at_once = call.has(3) ? Activation() : activation;
  const auto add_residual = [&](int64_t first, int64_t count) {
    if (!call.has(3)) return;
    float* const out = call.output().as<float>() + first * channels;
    simd::Binary(simd::BinaryOp::kAdd, out, call.floats(3) + first * channels, out,
                 count * channels);
    simd::Activate(activation, out, out, count * channels);
  };
  if (GoesByLines(window)) {
    ConvolveLines(call, window, padding, at_once, add_residual);
    return absl::OkStatus();
  }
  const auto convolve = [&](int64_t begin, int64_t end, int slot) {
    auto* const table = call.thread_scratch<const float*>(slot);
    for (int64_t first = begin; first < end; first += step) {
      const int64_t count = std::min(step, end - first);
      window.FillRowTable(call.floats(0), padding, first, count, table);
      simd::WindowWeightedSum(
          {table, count, window.taps(), channels, call.output().as<float>() + first * channels},
          call.floats(1), call.floats(2), at_once);
      add_residual(first, count);
    }
  };
  call.ForRanges(window.output_pixels(), channels * window.taps() / 8, convolve);
  return absl::OkStatus();
}

constexpr Kernel kKernels[] = {
    {"pteron::convolution", "FWF?F?DIIIIb>F", Convolution},
    {"pteron::depthwise_convolution", "FFF?F?DIIII>F", DepthwiseConvolution},
};

}  // namespace

KernelList ConvolutionKernels() { return kKernels; }

}  // namespace pteron::kernels
