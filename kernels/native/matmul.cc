// Matrix products.
#include "base/arithmetic.h"
#include "base/cast.h"
#include "kernels/core/elementwise.h"
#include "kernels/core/gemm.h"
#include "kernels/core/packing.h"
#include "kernels/core/product_weights.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/native/gate.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

absl::Status Linear(Call& call, const Args<native::Linear>& args) {
  const Tensor& x = args.input;
  const Tensor& weights = args.weights;
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(args.activation));
  const int64_t rows = x.shape.Product(0, std::max(x.rank() - 1, 0));
  const bool by_dots = !PaysToPack(weights.shape) &&
                       !(ProductWeights::AreSmall(weights) && ProductWeights::AreFew(rows));
  if (call.planning()) {
    PTERON_REQUIRE(x.rank() > 0 && weights.rank() == 2 && weights.shape[1] == x.shape.back(),
                   "an input of shape ", x.shape, " does not fit weights of shape ", weights.shape);
    Shape shape = x.shape;
    shape.back() = weights.shape[0];
    PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(args.bias, args.residual, shape));
    call.DeclareProducts(weights.shape[1]);
    return call.Declare(DType::kFloat32, shape,
                        by_dots ? ScratchSize{UnpackingScratch(weights)}
                                : ProductWeights::ScratchFor(weights, rows));
  }
  auto* const scratch = call.shared_scratch<float>();
  simd::GemmBlock whole =
      DenseGemm(x.as<float>(), by_dots ? Unpacked(weights, scratch) : nullptr,
                call.output().as<float>(), rows, weights.shape[0], weights.shape[1]);
  whole.bias = FloatsOf(args.bias);
  whole.residual = FloatsOf(args.residual);
  whole.activation = activation;
  if (by_dots) {
    RunGemm(call, whole, simd::DotProducts);
  } else {
    ProductWeights(call, weights, scratch).MultiplyDense(call, whole);
  }
  return absl::OkStatus();
}

absl::Status GatedLinear(Call& call, const Args<native::GatedLinear>& args) {
  const Tensor& x = args.input;
  PTERON_ASSIGN_OR_RETURN(const Shape shape, CheckGate(GateOf(args), x.shape));
  const int64_t rows = x.shape.Product(0, x.rank() - 1);
  const int64_t depth = args.gate_weights.shape[1];
  const ScratchSize for_gate = ProductWeights::ScratchFor(args.gate_weights);
  if (call.planning()) {
    PTERON_REQUIRE(depth == x.shape.back(), "an input of shape ", x.shape,
                   " does not fit weights of shape ", args.gate_weights.shape);
    const ScratchSize for_up = ProductWeights::ScratchFor(args.up_weights);
    call.DeclareProducts(2 * depth);
    return call.Declare(
        DType::kFloat32, shape,
        {for_gate.shared + for_up.shared,
         GateScratchBytes(rows) + std::max(for_gate.per_thread, for_up.per_thread)});
  }
  auto* const packed = call.shared_scratch<float>();
  const ProductWeights gate(call, args.gate_weights, packed);
  const ProductWeights up(call, args.up_weights, packed + for_gate.shared / sizeof(float));
  return ComputeGate(
      call, GateOf(args), rows, depth,
      [&](const GemmTask& piece, simd::GemmBlock block, bool is_up, std::byte* scratch) {
        block.left = x.as<float>() + piece.row * depth;
        (is_up ? up : gate)
            .Multiply(block, rows, 0, piece.column, reinterpret_cast<float*>(scratch));
      });
}

constexpr int64_t kMostRowsForUnpacked = 12;

struct BatchedProduct {
  const Tensor& a;
  const Tensor& b;
  const Tensor& out;
  GemmShape shape;
  bool transposed;  // b is [..., N, K]
  // From a batch of the result to the matrices that it is made of.
  Walk a_matrix;
  Walk b_matrix;

  int64_t column_stride() const { return transposed ? shape.depth : 1; }
  int64_t depth_stride() const { return transposed ? 1 : shape.columns; }
  int64_t b_matrices() const { return b.shape.Product(0, b.rank() - 2); }
  // Then b's columns lie along the depth, and are few or meet one row. Packing would cost more.
  bool goes_by_dots() const {
    return (transposed || shape.columns == 1) &&
           GoesByDots(shape.rows == 1 ? 1 : shape.columns, 1, shape.depth);
  }
  // The first matrices of b are read where they lie: all of them if their rows are whole panels.
  // Otherwise a panel runs on into what follows, which is harmless, and for a few rows cheaper than
  // packing.
  int64_t unpacked_matrices() const {
    if (goes_by_dots()) return b_matrices();
    if (transposed) return 0;
    if (shape.columns % simd::kPanelWidth == 0) return b_matrices();
    if (shape.rows > kMostRowsForUnpacked || shape.depth == 0) return 0;
    return std::max<int64_t>(b_matrices() - CeilDiv(simd::kPanelWidth, shape.columns * shape.depth),
                             0);
  }
};

void MultiplyByDots(const Call& call, const BatchedProduct& p) {
  // With one row, the operands change places: the result lies the same way.
  const bool swaps = p.shape.rows == 1;
  const GemmShape shape =
      swaps ? GemmShape{p.shape.batches, p.shape.columns, 1, p.shape.depth} : p.shape;
  ForEachGemmTask(call, shape, [&](const GemmTask& task, int) {
    const float* const a =
        p.a.as<float>() + p.a_matrix.OffsetOf(task.batch) * p.shape.rows * shape.depth;
    const float* const b =
        p.b.as<float>() + p.b_matrix.OffsetOf(task.batch) * p.shape.columns * shape.depth;
    simd::DotProducts(task.PartOf(DenseGemm(
        swaps ? b : a, swaps ? a : b, p.out.as<float>() + task.batch * shape.rows * shape.columns,
        shape.rows, shape.columns, shape.depth)));
  });
}

void MultiplyFloats(const Call& call, const BatchedProduct& p) {
  const int64_t rows = p.shape.rows;
  const int64_t columns = p.shape.columns;
  const int64_t depth = p.shape.depth;
  const int64_t packed_size = PackedSize(columns, depth);
  auto* const packed = call.shared_scratch<float>();
  const int64_t unpacked = p.unpacked_matrices();
  call.ForRanges(p.b_matrices() - unpacked, packed_size, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      PackMatrix(p.b.as<float>() + (unpacked + i) * columns * depth, columns, depth,
                 p.column_stride(), p.depth_stride(), packed + i * packed_size);
    }
  });
  ForEachGemmTask(call, p.shape, [&](const GemmTask& task, int) {
    const int64_t matrix = p.b_matrix.OffsetOf(task.batch);
    const float* right = matrix < unpacked ? p.b.as<float>() + matrix * columns * depth
                                           : packed + (matrix - unpacked) * packed_size;
    simd::GemmBlock whole =
        DenseGemm(p.a.as<float>() + p.a_matrix.OffsetOf(task.batch) * rows * depth, right,
                  p.out.as<float>() + task.batch * rows * columns, rows, columns, depth);
    if (matrix < unpacked) {
      whole.panel_stride = simd::kPanelWidth;
      whole.depth_stride = columns;
    }
    simd::Gemm(task.PartOf(whole));
  });
}

// For every dtype but float32.
template <typename T>
void MultiplyPlainly(const Call& call, const BatchedProduct& p) {
  const int64_t rows = p.shape.rows;
  const int64_t columns = p.shape.columns;
  const int64_t depth = p.shape.depth;
  T* const b = call.shared_scratch<T>();
  CastElements(p.b.dtype, p.b.data, kDTypeOf<T>, b, p.b.element_count());
  call.ForRanges(
      p.shape.batches * rows, columns * depth, [&](int64_t begin, int64_t end, int slot) {
        T* const sums = call.thread_scratch<T>(slot);
        for (int64_t row = begin; row < end; ++row) {
          const int64_t a_row = (p.a_matrix.OffsetOf(row / rows) * rows + row % rows) * depth;
          const T* const matrix = b + p.b_matrix.OffsetOf(row / rows) * columns * depth;
          std::fill_n(sums, columns, 0);
          for (int64_t k = 0; k < depth; ++k) {
            const auto x = Wrapping(LoadAs<T>(p.a.dtype, p.a.data, a_row + k));
            for (int64_t n = 0; n < columns; ++n) {
              const T weight = matrix[k * p.depth_stride() + n * p.column_stride()];
              sums[n] = static_cast<T>(Wrapping(sums[n]) + x * Wrapping(weight));
            }
          }
          CastElements(kDTypeOf<T>, sums, p.out.dtype, p.out.at(row * columns), columns);
        }
      });
}

absl::Status Matmul(Call& call, const Args<native::Matmul>& args) {
  const Tensor& a = args.left;
  const Tensor& b = args.right;
  const bool transposed = args.transposed;
  PTERON_REQUIRE(a.rank() >= 2 && b.rank() >= 2 && a.dtype == b.dtype &&
                     a.shape.back() == b.shape[b.rank() - (transposed ? 1 : 2)],
                 "cannot multiply ", a.dtype, a.shape, " by ", b.dtype, b.shape);
  const Shape a_batch = a.shape.Slice(0, a.rank() - 2);
  const Shape b_batch = b.shape.Slice(0, b.rank() - 2);
  PTERON_ASSIGN_OR_RETURN(const Shape batch, BroadcastShapes(a_batch, b_batch));
  Shape shape = batch;
  shape.push_back(a.shape[a.rank() - 2]);
  shape.push_back(b.shape[b.rank() - (transposed ? 2 : 1)]);
  if (call.planning()) PTERON_RETURN_IF_ERROR(call.Declare(a.dtype, shape));
  const BatchedProduct product{
      a,
      b,
      call.output(),
      {batch.element_count(), shape[shape.rank() - 2], shape.back(), a.shape.back()},
      transposed,
      {batch, BroadcastStrides(a_batch, batch.rank())},
      {batch, BroadcastStrides(b_batch, batch.rank())}};
  if (call.planning()) {
    call.DeclareProducts(a.shape.back());
    const int64_t packed = (product.b_matrices() - product.unpacked_matrices()) *
                           PackedSize(shape.back(), a.shape.back());
    return call.Declare(a.dtype, shape,
                        a.dtype == DType::kFloat32
                            ? ScratchSize{packed * 4}
                            : ScratchSize{b.element_count() * 8, shape.back() * 8});
  }
  if (a.dtype == DType::kFloat32) {
    (product.goes_by_dots() ? MultiplyByDots : MultiplyFloats)(call, product);
  } else if (IsFloating(a.dtype)) {
    MultiplyPlainly<double>(call, product);
  } else {
    MultiplyPlainly<int64_t>(call, product);
  }
  return absl::OkStatus();
}

constexpr Kernel kMatmulKernels[] = {
    PTERON_KERNEL(native::kLinear, Linear(call, args)),
    PTERON_KERNEL(native::kGatedLinear, GatedLinear(call, args)),
    PTERON_KERNEL(native::kMatmul, Matmul(call, args)),
};

}  // namespace

KernelList MatmulKernels() { return {kLinked<kMatmulKernels>}; }

}  // namespace pteron::kernels
