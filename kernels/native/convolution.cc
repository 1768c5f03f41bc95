// Convolution of channels-last tensors with one to three spatial dimensions.
#include "base/arithmetic.h"
#include "kernels/core/gemm.h"
#include "kernels/core/packing.h"
#include "kernels/core/product_weights.h"
#include "kernels/core/table.h"
#include "kernels/core/window.h"
#include "kernels/native/line_winograd.h"
#include "kernels/native/padded_band.h"
#include "kernels/native/winograd.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// With fewer channels, a row table would have an entry for every few multiplications.
constexpr int64_t kFewestChannelsForTaps = 16;
constexpr int64_t kPatchFloatsPerTask = 16384;
constexpr int64_t kFewestChannelsToSkip = 32;
constexpr double kMostShareToSkip = 0.65;

// As GemmBlock::zero_rows. With a large dilation, most taps lie in the padding.
const uint8_t* CountZeroRows(const simd::GemmBlock& block, const float* zeros, uint8_t* counts) {
  int count = 0;
  for (int64_t i = block.segments * block.rows - 1; i >= 0; --i) {
    count = block.row_table[i] == zeros ? std::min(count + 1, 255) : 0;
    counts[i] = static_cast<uint8_t>(count);
  }
  return counts;
}

// How the rows of the product are found.
enum class Rows {
  kInPlace,
  kBand,     // see PaddedBand
  kPatches,  // copied out
  kTaps,     // through a table, with an entry for each pixel of the window
};

// A convolution as a matrix product with a row for each output pixel. The threads have no say in
// how it is summed, nor has the batch unless small weights meet only a few pixels.
struct Product {
  Product(const Window& of, const Shape& weights, bool transposed)
      : window(of),
        groups(weights[0]),
        outputs(weights[1]),
        depth(weights[2]),
        band(of, groups, outputs) {
    if (window.IsPointwise()) return;
    if (!transposed && band.suits() && !IsMostlyPadding()) {
      rows = Rows::kBand;
      segments = band.segments();
    } else if (transposed || groups > 1 || depth / window.taps() >= kFewestChannelsForTaps) {
      rows = Rows::kTaps;
      segments = window.taps();
      most_rows = window.PixelsPerTable();
    } else {
      rows = Rows::kPatches;
      most_rows = std::clamp<int64_t>(kPatchFloatsPerTask / (depth + 1) / 24, 1, 8) * 24;
    }
  }

  // A band would multiply all of it.
  bool IsMostlyPadding() const {
    return depth / window.taps() >= kFewestChannelsToSkip &&
           window.ShareInside() < kMostShareToSkip;
  }
  int64_t segment_length() const { return depth / segments; }
  bool is_dense() const { return groups == 1 && rows == Rows::kInPlace; }
  bool goes_by_dots() const {
    return groups == 1 && GoesByDots(outputs, segments, segment_length());
  }

  // The batches are the groups, for each part of the output that a band may not cross.
  GemmShape shape() const {
    const int64_t pixels = window.output_pixels();
    if (rows != Rows::kBand) return {groups, pixels, outputs, depth, most_rows};
    return {pixels / band.rows_per_batch() * groups, band.rows_per_batch(), outputs, depth,
            most_rows};
  }

  int64_t zero_floats() const { return RoundUp(window.channels(), 16); }
  int64_t scratch_per_thread() const {
    if (rows == Rows::kBand) return band.scratch_per_thread();
    if (rows == Rows::kTaps)
      return RoundUp(most_rows * segments * int64_t{sizeof(float*) + sizeof(uint8_t)}, 64);
    return rows == Rows::kPatches ? RoundUp(most_rows * depth, 16) * 4 : 0;
  }

  // Gives `block`, which starts at `pixel`, its left operand.
  void FindRows(const float* input, const float* zeros, int64_t pixel, std::byte* scratch,
                simd::GemmBlock& block) const {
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
        if (segment_length() < kFewestChannelsToSkip) return;
        block.zero_rows = CountZeroRows(
            block, zeros,
            reinterpret_cast<uint8_t*>(scratch + most_rows * segments * sizeof(float*)));
    }
  }

  const Window& window;
  int64_t groups;
  int64_t outputs;  // of a group
  int64_t depth;
  PaddedBand band;
  Rows rows = Rows::kInPlace;
  int64_t segments = 1;
  int64_t most_rows = kMostRowsPerTask;
};

void Multiply(const Call& call, const Args<native::Convolution>& args, const Product& product,
              const float* zeros, float* spare, Activation activation) {
  const int64_t outputs = product.outputs;
  const int64_t depth = product.depth;
  const int64_t inputs = depth / product.window.taps();
  const bool by_dots = product.goes_by_dots();
  const float* const unpacked = by_dots ? Unpacked(args.weights, spare) : nullptr;
  const ProductWeights weights =
      by_dots ? ProductWeights() : ProductWeights(call, args.weights, spare);
  const int64_t pixels = product.window.output_pixels();
  const GemmShape shape = product.shape();
  const auto block_of = [&](int64_t group) {
    const int64_t channel = group * outputs;
    simd::GemmBlock block =
        DenseGemm(nullptr, unpacked, call.output().as<float>() + channel, pixels, outputs, depth);
    block.out_stride = product.groups * outputs;
    if (args.bias) block.bias = FloatsOf(args.bias) + channel;
    if (args.residual) block.residual = FloatsOf(args.residual) + channel;
    block.activation = activation;
    return block;
  };
  if (product.is_dense() && !by_dots) {
    simd::GemmBlock whole = block_of(0);
    whole.left = args.input.as<float>();
    return weights.MultiplyDense(call, whole);
  }
  ForEachGemmTask(call, shape, [&](GemmTask task, int slot) {
    task.row += task.batch / product.groups * shape.rows;
    task.batch %= product.groups;
    simd::GemmBlock block = task.PartOf(block_of(task.batch));
    product.FindRows(args.input.as<float>() + task.batch * inputs, zeros, task.row,
                     call.thread_scratch<std::byte>(slot), block);
    if (by_dots) return simd::DotProducts(block);
    weights.Multiply(block, pixels, task.batch, task.column,
                     call.thread_scratch<float>(slot) + product.scratch_per_thread() / 4);
  });
}

absl::Status Convolution(Call& call, const Args<native::Convolution>& args) {
  const bool transposed = args.transposed;
  PTERON_ASSIGN_OR_RETURN(
      const Window window,
      Window::Of(args, transposed ? Window::Mode::kTransposed : Window::Mode::kFloor));
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(args.activation));
  const Tensor& weights = args.weights;
  PTERON_REQUIRE(
      weights.rank() == 3 && weights.shape[0] > 0 && weights.shape[2] % window.taps() == 0,
      "weights of shape ", weights.shape, " do not fit a window of ", args.kernel);
  const int64_t groups = weights.shape[0];
  const int64_t inputs = weights.shape[2] / window.taps();
  PTERON_REQUIRE(inputs * groups == window.channels(), "the input has ", window.channels(),
                 " channels, and the weights are for ", inputs * groups);

  // This bounds the sizes that the choices below multiply.
  if (call.planning())
    PTERON_RETURN_IF_ERROR(
        call.Declare(DType::kFloat32, window.OutputShape(groups * weights.shape[1])));

  const bool is_plain = groups == 1 && !transposed;
  const Product product(window, weights.shape, transposed);
  const Winograd winograd(window, product.outputs);
  const bool by_dots = product.goes_by_dots();
  const bool by_winograd = is_plain && winograd.pays() && !by_dots;
  const LineWinograd lines(window, product.outputs);
  const bool by_lines = is_plain && lines.pays() && !by_dots && !ProductWeights::AreSmall(weights);
  if (call.planning()) {
    const Shape& shape = call.output().shape;
    PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(args.bias, args.residual, shape));
    call.DeclareProducts(product.depth);
    const ScratchSize own = by_dots ? ScratchSize{UnpackingScratch(weights)}
                                    : ProductWeights::ScratchFor(
                                          weights, product.is_dense() ? window.output_pixels() : 0);
    ScratchSize scratch{product.zero_floats() * 4 + own.shared,
                        product.scratch_per_thread() + own.per_thread};
    if (by_winograd)
      scratch.per_thread = winograd.scratch_per_thread(ProductWeights::AreSmall(weights));
    if (by_lines) scratch = {scratch.shared + lines.scratch().shared, lines.scratch().per_thread};
    return call.Declare(DType::kFloat32, shape, scratch);
  }

  const float* const zeros = Zeros(product.zero_floats(), call.shared_scratch<float>());
  float* const spare = call.shared_scratch<float>() + product.zero_floats();
  if (by_winograd) {
    const ProductWeights right(call, weights, spare);
    const std::optional<simd::SmallMatrix> small = right.small();
    winograd.Run(call, {.input = args.input.as<float>(),
                        .zeros = zeros,
                        .weights = right.panels(),
                        .small_weights = small ? &*small : nullptr,
                        .bias = FloatsOf(args.bias),
                        .residual = FloatsOf(args.residual),
                        .activation = activation,
                        .out = call.output().as<float>()});
  } else if (by_lines) {
    const ProductWeights right(call, weights, spare + lines.scratch().shared / 4);
    lines.Run(call, right.panels(), spare,
              {.input = args.input.as<float>(),
               .zeros = zeros,
               .bias = FloatsOf(args.bias),
               .residual = FloatsOf(args.residual),
               .activation = activation,
               .out = call.output().as<float>()});
  } else {
    Multiply(call, args, product, zeros, spare, activation);
  }
  return absl::OkStatus();
}

constexpr Kernel kConvolutionKernels[] = {
    PTERON_KERNEL(native::kConvolution, Convolution(call, args))};

}  // namespace

KernelList ConvolutionKernels() { return {kLinked<kConvolutionKernels>}; }

}  // namespace pteron::kernels
