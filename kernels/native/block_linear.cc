// Linear layers on integer weights in groups, with the input rounded to 8 bits a block at a time.
#include "kernels/core/byte_grid.h"
#include "kernels/core/gemm.h"
#include "kernels/core/table.h"
#include "kernels/core/weight_format.h"
#include "kernels/native/gate.h"
#include "kernels/simd/block_product.h"
#include "ops/integer.h"

namespace pteron::kernels {
namespace {

static_assert(native::kBlockOverhead == simd::kBlockHeadBytes);

// How many of these multiply-adds take as long as one of float32.
constexpr int64_t kProductsPerFloatProduct = 4;

absl::Status CheckBlock(int64_t block, const Tensor& input) {
  PTERON_REQUIRE(block == 16 || block == 32, "a block has 16 or 32 elements, not ", block);
  PTERON_REQUIRE(input.rank() > 0, "the input is a scalar");
  return absl::OkStatus();
}

int64_t RowsOf(const Tensor& input) { return input.shape.Product(0, input.rank() - 1); }

Shape InBlocks(Shape shape, int64_t block) {
  shape.back() = simd::BlockRowBytes(shape.back(), block);
  return shape;
}

absl::Status QuantizeBlocks(Call& call, const Args<native::QuantizeBlocks>& args) {
  const Tensor& x = args.input;
  PTERON_RETURN_IF_ERROR(CheckBlock(args.block, x));
  if (call.planning()) return call.Declare(DType::kUInt8, InBlocks(x.shape, args.block));
  const int64_t depth = x.shape.back();
  const int64_t row_bytes = call.output().shape.back();
  call.ForRanges(RowsOf(x), depth, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      simd::RoundToBlocks(x.as<float>() + row * depth, depth, args.block,
                          call.output().at(row * row_bytes));
    }
  });
  return absl::OkStatus();
}

absl::Status NormalizeBlocks(Call& call, const Args<native::NormalizeBlocks>& args) {
  const Tensor& x = args.input;
  PTERON_RETURN_IF_ERROR(CheckBlock(args.block, x));
  const int64_t depth = x.shape.back();
  if (call.planning()) {
    for (const Tensor* vector : {args.weight, args.bias}) {
      PTERON_REQUIRE(vector == nullptr || vector->shape == Shape({depth}), "a parameter of shape ",
                     vector->shape, " does not fit an input of shape ", x.shape);
    }
    return call.Declare(DType::kUInt8, InBlocks(x.shape, args.block),
                        {.per_thread = depth * int64_t{sizeof(float)}});
  }
  const int64_t row_bytes = call.output().shape.back();
  call.ForRanges(RowsOf(x), 2 * depth, [&](int64_t begin, int64_t end, int slot) {
    auto* const normalized = call.thread_scratch<float>(slot);
    for (int64_t row = begin; row < end; ++row) {
      simd::Normalize({FloatsOf(args.weight), FloatsOf(args.bias),
                       static_cast<float>(args.epsilon.real()), args.centre},
                      x.as<float>() + row * depth, normalized, 1, depth);
      simd::RoundToBlocks(normalized, depth, args.block, call.output().at(row * row_bytes));
    }
  });
  return absl::OkStatus();
}

// The left side of a product by blocks.
struct BlockInput {
  // Checks that the weights fit it, and gives the scratch space for their product.
  absl::StatusOr<ScratchSize> PlanProduct(const Tensor& weights) const {
    PTERON_RETURN_IF_ERROR(CheckBlock(block, x));
    PTERON_REQUIRE(weights.rank() == 2, "weights cannot have the shape ", weights.shape);
    const std::optional<IntegerMatrix> matrix = IntegerMatrixOf(weights);
    PTERON_REQUIRE(matrix && matrix->format.bits <= 8, "the weights are ",
                   FormatOf(weights.layout).name, ", and must be integers of 4 or 8 bits");
    PTERON_REQUIRE(matrix->format.group % block == 0, "blocks of ", block,
                   " do not divide groups of ", matrix->format.group);
    const int64_t row_bytes = simd::BlockRowBytes(matrix->depth, block);
    PTERON_REQUIRE(x.shape.back() == (grid ? matrix->depth : row_bytes), "an input of shape ",
                   x.shape, " does not fit weights of shape ", weights.shape);
    if (grid) PTERON_RETURN_IF_ERROR(CheckGridOver(*grid, x.shape.Slice(0, x.rank() - 1)));
    const int64_t rows = RowsOf(x);
    return ScratchSize{grid ? rows * (row_bytes + int64_t{sizeof(float)}) : 0,
                       simd::BlockScratchBytes(*matrix, rows, block)};
  }

  // Bytes on a grid are blocks too, with a shift for the distance of their zero point from 128.
  simd::BlockRows Rows(const Call& call) const {
    if (grid == nullptr) return {x.as<std::byte>(), block};
    const int64_t rows = RowsOf(x);
    const int64_t depth = x.shape.back();
    const int64_t rows_per_grid = rows / (grid->element_count() / 2);
    auto* const shifts = call.shared_scratch<float>();
    auto* const blocks = reinterpret_cast<std::byte*>(shifts + rows);
    call.ForRanges(rows, depth, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const auto [scale, zero_point] = ByteGridOf(*grid, row / rows_per_grid);
        shifts[row] = static_cast<float>(128 - zero_point) * scale;
        simd::BytesToBlocks(x.as<uint8_t>() + row * depth, scale, depth, block,
                            blocks + row * simd::BlockRowBytes(depth, block));
      }
    });
    return {blocks, block, shifts};
  }

  const Tensor& x;
  const Tensor* grid;
  int64_t block;
};

simd::BlockRows RowsFrom(simd::BlockRows rows, int64_t first, int64_t depth) {
  rows.data += first * simd::BlockRowBytes(depth, rows.block);
  if (rows.shifts != nullptr) rows.shifts += first;
  return rows;
}

simd::SmallMatrix MatrixOf(const Tensor& weights) {
  return {weights.as<std::byte>(), *IntegerMatrixOf(weights)};
}

absl::Status BlockLinear(Call& call, const Args<native::BlockLinear>& args) {
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(args.activation));
  const BlockInput input{args.input, args.input_grid, args.block};
  if (call.planning()) {
    PTERON_ASSIGN_OR_RETURN(const ScratchSize scratch, input.PlanProduct(args.weights));
    Shape shape = args.input.shape;
    shape.back() = args.weights.shape[0];
    PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(args.bias, args.residual, shape));
    call.DeclareProducts(args.weights.shape[1]);
    return call.Declare(DType::kFloat32, shape, scratch);
  }
  const simd::SmallMatrix matrix = MatrixOf(args.weights);
  const simd::BlockRows left = input.Rows(call);
  const int64_t depth = args.weights.shape[1];
  simd::GemmBlock whole = DenseGemm(nullptr, nullptr, call.output().as<float>(), RowsOf(args.input),
                                    args.weights.shape[0], depth);
  whole.bias = FloatsOf(args.bias);
  whole.residual = FloatsOf(args.residual);
  whole.activation = activation;
  const GemmShape shape{1, whole.rows, whole.columns, depth / kProductsPerFloatProduct};
  ForEachGemmTask(call, shape, [&](const GemmTask& task, int slot) {
    simd::MultiplyBlocks(task.PartOf(whole), RowsFrom(left, task.row, depth), matrix, task.column,
                         call.thread_scratch<std::byte>(slot));
  });
  return absl::OkStatus();
}

absl::Status PlanGatedBlockLinear(Call& call, const Args<native::GatedBlockLinear>& args) {
  const BlockInput input{args.input, args.input_grid, args.block};
  PTERON_ASSIGN_OR_RETURN(const Shape shape, CheckGate(GateOf(args), args.input.shape));
  PTERON_ASSIGN_OR_RETURN(ScratchSize scratch, input.PlanProduct(args.gate_weights));
  PTERON_ASSIGN_OR_RETURN(const ScratchSize for_up, input.PlanProduct(args.up_weights));
  scratch.per_thread =
      GateScratchBytes(RowsOf(args.input)) + std::max(scratch.per_thread, for_up.per_thread);
  const int64_t products = 2 * args.gate_weights.shape[1];
  if (args.output_block == 0) {
    call.DeclareProducts(products);
    return call.Declare(DType::kFloat32, shape, scratch);
  }
  PTERON_RETURN_IF_ERROR(CheckBlock(args.output_block, args.input));
  call.DeclareProducts(products * args.output_block / (args.output_block + native::kBlockOverhead));
  return call.Declare(DType::kUInt8, InBlocks(shape, args.output_block), scratch);
}

absl::Status GatedBlockLinear(Call& call, const Args<native::GatedBlockLinear>& args) {
  if (call.planning()) return PlanGatedBlockLinear(call, args);
  const simd::SmallMatrix gate = MatrixOf(args.gate_weights);
  const simd::SmallMatrix up = MatrixOf(args.up_weights);
  const simd::BlockRows left = BlockInput{args.input, args.input_grid, args.block}.Rows(call);
  const int64_t rows = RowsOf(args.input);
  const int64_t depth = args.gate_weights.shape[1];
  const auto multiply = [&](const GemmTask& piece, const simd::GemmBlock& block, bool is_up,
                            std::byte* scratch) {
    simd::MultiplyBlocks(block, RowsFrom(left, piece.row, depth), is_up ? up : gate, piece.column,
                         scratch);
  };
  const int64_t cost = depth / kProductsPerFloatProduct;
  if (args.output_block == 0) return ComputeGate(call, GateOf(args), rows, cost, multiply);
  const Tensor& out = call.output();
  return ComputeGate(call, GateOf(args), rows, cost, multiply,
                     [&](int64_t row, int64_t column, std::span<const float> values) {
                       simd::RoundToBlocks(values.data(), std::ssize(values), args.output_block,
                                           out.at(row * out.shape.back() +
                                                  simd::BlockRowBytes(column, args.output_block)));
                     });
}

constexpr Kernel kBlockLinearKernels[] = {
    PTERON_KERNEL(native::kQuantizeBlocks, QuantizeBlocks(call, args)),
    PTERON_KERNEL(native::kNormalizeBlocks, NormalizeBlocks(call, args)),
    PTERON_KERNEL(native::kBlockLinear, BlockLinear(call, args)),
    PTERON_KERNEL(native::kGatedBlockLinear, GatedBlockLinear(call, args)),
};

}  // namespace

KernelList BlockLinearKernels() { return {kLinked<kBlockLinearKernels>}; }

}  // namespace pteron::kernels
