// Convolution of channels-last tensors with one to three spatial dimensions.
#include "kernels/core/gemm.h"
#include "kernels/core/packing.h"
#include "kernels/core/product_weights.h"
#include "kernels/core/table.h"
#include "kernels/core/window.h"
#include "kernels/native/convolution_product.h"
#include "kernels/native/line_winograd.h"
#include "kernels/native/winograd.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

void Multiply(const Call& call, const Args<native::Convolution>& args,
              const ConvolutionProduct& product, const float* zeros, float* spare,
              Activation activation) {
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

enum class Way : uint8_t { kProduct, kTiles, kLines };

// Neither the batch nor the threads have a say, so they cannot change a result.
Way Cheapest(const ConvolutionProduct& product, const Winograd& tiles, const LineWinograd& lines,
             const Tensor& weights) {
  constexpr double kLeastGainOfTiles = 1.15;
  constexpr double kLeastGainOfLines = 1.03;
  const double by_product = product.Cost();
  const double by_lines =
      ProductWeights::AreSmall(weights) ? by_product : kLeastGainOfLines * lines.cost();
  if (product.groups == 1 && !product.goes_by_dots() &&
      kLeastGainOfTiles * tiles.Cost() < std::min(by_product, by_lines))
    return Way::kTiles;
  return by_lines < by_product ? Way::kLines : Way::kProduct;
}

absl::Status Convolution(Call& call, const Args<native::Convolution>& args) {
  const bool transposed = args.transposed;
  PTERON_ASSIGN_OR_RETURN(
      const Window window,
      Window::Of(args, transposed ? Window::Mode::kTransposed : Window::Mode::kFloor));
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(args.activation));
  const Tensor& weights = args.weights;
  PTERON_RETURN_IF_ERROR(CheckConvolutionWeights(weights.shape, window, args.kernel));
  const int64_t groups = weights.shape[0];

  // This bounds the sizes that the choices below multiply.
  if (call.planning())
    PTERON_RETURN_IF_ERROR(
        call.Declare(DType::kFloat32, window.OutputShape(groups * weights.shape[1])));

  const ConvolutionProduct product(window, weights.shape, transposed);
  const Winograd winograd(window, product.outputs);
  const LineWinograd lines(product);
  const bool by_dots = product.goes_by_dots();
  const Way way = transposed ? Way::kProduct : Cheapest(product, winograd, lines, weights);
  if (call.planning()) {
    const Shape& shape = call.output().shape;
    PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(args.bias, args.residual, shape));
    call.DeclareProducts(product.depth);
    const ScratchSize own = by_dots ? ScratchSize{UnpackingScratch(weights)}
                                    : ProductWeights::ScratchFor(
                                          weights, product.is_dense() ? window.output_pixels() : 0);
    ScratchSize scratch{product.zero_floats() * 4 + own.shared,
                        product.scratch_per_thread() + own.per_thread};
    if (way == Way::kTiles)
      scratch.per_thread = winograd.scratch_per_thread(ProductWeights::AreSmall(weights));
    if (way == Way::kLines)
      scratch = {scratch.shared + lines.scratch().shared, lines.scratch().per_thread};
    return call.Declare(DType::kFloat32, shape, scratch);
  }

  const float* const zeros = Zeros(product.zero_floats(), call.shared_scratch<float>());
  float* const spare = call.shared_scratch<float>() + product.zero_floats();
  if (way == Way::kTiles) {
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
  } else if (way == Way::kLines) {
    float* const rest = spare + lines.scratch().shared / 4;
    lines.Run(call,
              by_dots ? Unpacked(weights, rest) : ProductWeights(call, weights, rest).panels(),
              spare,
              {.input = args.input.as<float>(),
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
