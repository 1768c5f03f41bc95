// A convolution and the max pool after it, a piece at a time. The large result between them then
// never leaves a thread's cache.
#include "base/arithmetic.h"
#include "base/shape_limits.h"
#include "kernels/core/product_weights.h"
#include "kernels/core/table.h"
#include "kernels/native/block_pool.h"
#include "kernels/native/convolution_product.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// Of a line, or of several short ones together.
constexpr int64_t kPixelsPerPiece = 96;

// A piece is whole lines of the pool's result, or a part of one. No thread has a say in the cut.
class Pieces {
 public:
  Pieces(const ConvolutionProduct& product, const BlockPool& pool)
      : product_(product),
        pool_(pool),
        height_(pool.height()),
        width_(pool.width()),
        across_(std::clamp<int64_t>(width_.input / kPixelsPerPiece, 1,
                                    std::max<int64_t>(width_.output, 1))),
        most_lines_(std::max<int64_t>(
            kPixelsPerPiece / std::max<int64_t>(height_.kernel * width_.input, 1), 1)),
        pitch_(across_ == 1 ? width_.input : CeilDiv(width_.output, across_) * width_.kernel) {}

  int64_t per_image() const { return CeilDiv(height_.output, most_lines_) * across_; }
  int64_t floats() const {
    return RoundUp(most_lines_ * height_.kernel * pitch_ * product_.outputs, 16);
  }

  // convolve(first pixel, count, target) computes neighbouring pixels of the convolution.
  void Compute(int64_t piece, absl::FunctionRef<void(int64_t, int64_t, float*)> convolve,
               float* pixels, const float** table, float* out) const {
    const int64_t image = piece / per_image();
    const int64_t line = piece % per_image() / across_ * most_lines_;
    const int64_t lines = std::min(most_lines_, height_.output - line);
    const int64_t x = width_.output * (piece % across_) / across_;
    const int64_t count = width_.output * (piece % across_ + 1) / across_ - x;
    const int64_t first =
        (image * height_.input + line * height_.kernel) * width_.input + x * width_.kernel;
    if (across_ == 1) {
      convolve(first, lines * height_.kernel * pitch_, pixels);
    } else {
      for (int64_t y = 0; y < height_.kernel; ++y)
        convolve(first + y * width_.input, count * width_.kernel,
                 pixels + y * pitch_ * product_.outputs);
    }
    pool_.Apply(pixels, pitch_, lines, count, table,
                out + ((image * height_.output + line) * width_.output + x) * product_.outputs);
  }

 private:
  const ConvolutionProduct& product_;
  const BlockPool& pool_;
  const Window::Axis& height_;
  const Window::Axis& width_;
  int64_t across_;      // pieces in a line
  int64_t most_lines_;  // of the result, in a piece
  int64_t pitch_;
};

absl::Status PooledConvolution(Call& call, const Args<native::PooledConvolution>& args) {
  PTERON_ASSIGN_OR_RETURN(const Window window, Window::Of(args, Window::Mode::kFloor));
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(args.activation));
  PTERON_RETURN_IF_ERROR(CheckConvolutionWeights(args.weights.shape, window, args.kernel));
  PTERON_REQUIRE(args.weights.shape[0] == 1, "a convolution with groups cannot be fused");
  const Shape unpooled = window.OutputShape(args.weights.shape[1]);
  PTERON_RETURN_IF_ERROR(CheckShapeLimits(DType::kFloat32, unpooled.span()));
  PTERON_ASSIGN_OR_RETURN(const BlockPool pool, BlockPool::Over(unpooled, args.pool));
  PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(args.bias, nullptr, unpooled));
  // Otherwise a piece is no larger than an image.
  if (pool.OutputShape().element_count() == 0)
    return call.Declare(DType::kFloat32, pool.OutputShape());
  const ConvolutionProduct product(window, args.weights.shape, false);
  const Pieces pieces(product, pool);
  const int64_t table_at = pieces.floats() * 4;
  const int64_t rows_at = table_at + pool.table_bytes();
  const int64_t weights_at = rows_at + product.scratch_per_thread();
  if (call.planning()) {
    const ScratchSize own = ProductWeights::ScratchFor(args.weights);
    call.DeclareProducts(CheckedMul(product.depth, pool.taps()).value_or(0));
    return call.Declare(DType::kFloat32, pool.OutputShape(),
                        {product.zero_floats() * 4 + own.shared, weights_at + own.per_thread});
  }

  const float* const zeros = Zeros(product.zero_floats(), call.shared_scratch<float>());
  const ProductWeights weights(call, args.weights,
                               call.shared_scratch<float>() + product.zero_floats());
  const GemmShape shape = product.shape();
  const auto compute = [&](int64_t begin, int64_t end, int slot) {
    auto* const scratch = call.thread_scratch<std::byte>(slot);
    simd::GemmBlock block = DenseGemm(nullptr, nullptr, nullptr, 0, product.outputs, product.depth);
    block.bias = FloatsOf(args.bias);
    block.activation = activation;
    block.out_is_near = true;
    const auto convolve = [&](int64_t first, int64_t count, float* target) {
      for (int64_t pixel = first; pixel < first + count; pixel += block.rows) {
        block.rows =
            std::min({first + count - pixel, shape.most_rows, shape.rows - pixel % shape.rows});
        block.out = target + (pixel - first) * product.outputs;
        product.FindRows(args.input.as<float>(), zeros, pixel, scratch + rows_at, block);
        weights.Multiply(block, kPixelsPerPiece, 0, 0,
                         reinterpret_cast<float*>(scratch + weights_at));
      }
    };
    for (int64_t piece = begin; piece < end; ++piece) {
      pieces.Compute(piece, convolve, reinterpret_cast<float*>(scratch),
                     reinterpret_cast<const float**>(scratch + table_at),
                     call.output().as<float>());
    }
  };
  call.ForRanges(unpooled[0] * pieces.per_image(), pieces.floats() * (product.depth / 16 + 1),
                 compute);
  return absl::OkStatus();
}

constexpr Kernel kPooledConvolutionKernels[] = {
    PTERON_KERNEL(native::kPooledConvolution, PooledConvolution(call, args))};

}  // namespace

KernelList PooledConvolutionKernels() { return {kLinked<kPooledConvolutionKernels>}; }

}  // namespace pteron::kernels
