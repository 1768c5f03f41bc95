// Elementwise operators to, from and between 8-bit activations.
#include <cmath>

#include "base/arithmetic.h"
#include "kernels/core/byte_grid.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/simd/elements.h"
#include "ops/integer.h"

namespace pteron::kernels {
namespace {

using simd::ByteGrid;

constexpr int64_t kByteValues = 256;

// As Call::ForRanges, for elements that cost about a quarter as much as moving a float. No two
// threads write one cache line of bytes.
void ForByteRanges(const Call& call, absl::FunctionRef<void(int64_t begin, int64_t end)> body) {
  constexpr int64_t kLine = 64;
  const int64_t count = call.output().element_count();
  call.ForRanges(CeilDiv(count, kLine), kLine / 4, [&](int64_t begin, int64_t end, int) {
    body(begin * kLine, std::min(end * kLine, count));
  });
}

// Plans a result like `input`, or calls body(first, count, their grid) for runs that cover it.
absl::Status MapBlocks(Call& call, const Tensor& input, const Tensor& grid, DType result,
                       absl::FunctionRef<void(int64_t, int64_t, ByteGrid)> body) {
  if (call.planning()) {
    PTERON_RETURN_IF_ERROR(CheckGridOver(grid, input.shape));
    return call.Declare(result, input.shape);
  }
  const int64_t size = input.shape.Product(grid.rank() - 1, input.rank());
  call.ForRanges(input.element_count(), 1, [&](int64_t first, int64_t end, int) {
    for (int64_t block = first / size; first < end; first = ++block * size)
      body(first, std::min(end, (block + 1) * size) - first, ByteGridOf(grid, block));
  });
  return absl::OkStatus();
}

absl::Status Quantize(Call& call, const Args<native::Quantize>& args) {
  PTERON_REQUIRE(0 <= args.low && args.low <= args.high && args.high < kByteValues, "[", args.low,
                 ", ", args.high, "] is not a range of bytes");
  const simd::ByteRange range{static_cast<int32_t>(args.low), static_cast<int32_t>(args.high)};
  return MapBlocks(call, args.input, args.grid, DType::kUInt8,
                   [&](int64_t first, int64_t count, ByteGrid grid) {
                     simd::QuantizeRow(args.input.as<float>() + first, grid, range,
                                       call.output().as<uint8_t>() + first, count);
                   });
}

absl::Status Dequantize(Call& call, const Args<native::Dequantize>& args) {
  return MapBlocks(call, args.input, args.grid, DType::kFloat32,
                   [&](int64_t first, int64_t count, ByteGrid grid) {
                     simd::DequantizeRow(args.input.as<uint8_t>() + first, grid,
                                         call.output().as<float>() + first, count);
                   });
}

void WriteGrid(const simd::Extremes& extremes, float* pair) {
  const float step = (extremes.high - extremes.low) / 255;
  pair[0] = !extremes.is_finite ? NAN : (step == 0 ? 1 : step);
  pair[1] = extremes.is_finite ? std::nearbyint(std::min(0 - extremes.low / pair[0], 255.0F)) : 0;
}

absl::Status ChooseGrid(Call& call, const Args<native::ChooseGrid>& args) {
  const Shape& shape = args.input.shape;
  PTERON_REQUIRE(args.inner_rank >= 0 && args.inner_rank <= shape.rank() &&
                     shape.rank() - args.inner_rank < kMaxRank,
                 "a tensor of shape ", shape, " has no blocks of rank ", args.inner_rank);
  const int leading = shape.rank() - static_cast<int>(args.inner_rank);
  if (call.planning()) {
    Shape result = shape.Slice(0, leading);
    result.push_back(2);
    return call.Declare(DType::kFloat32, result, {.per_thread = sizeof(simd::Extremes)});
  }
  const int64_t blocks = shape.Product(0, leading);
  const int64_t size = shape.Product(leading, shape.rank());
  const float* const input = args.input.as<float>();
  auto* const out = call.output().as<float>();
  if (blocks > 1) {
    call.ForRanges(blocks, size, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i)
        WriteGrid(simd::ExtremesOf(input + i * size, size), out + 2 * i);
    });
    return absl::OkStatus();
  }
  const auto share = [&](int slot) { return call.thread_scratch<simd::Extremes>(slot); };
  for (int slot = 0; slot < call.thread_count(); ++slot) *share(slot) = {};
  call.ForRanges(size, 1, [&](int64_t begin, int64_t end, int slot) {
    share(slot)->Include(simd::ExtremesOf(input + begin, end - begin));
  });
  for (int slot = 1; slot < call.thread_count(); ++slot) share(0)->Include(*share(slot));
  WriteGrid(*share(0), out);
  return absl::OkStatus();
}

absl::Status Lookup(Call& call, const Args<native::Lookup>& args) {
  const DType dtype = args.table.dtype;
  if (call.planning()) {
    PTERON_REQUIRE(
        args.table.shape == Shape({kByteValues}) &&
            (dtype == DType::kUInt8 || dtype == DType::kInt8 || dtype == DType::kFloat32),
        "the table must be [256] of uint8, int8 or float32, and is ", dtype, args.table.shape);
    return call.Declare(dtype, args.input.shape);
  }
  const uint8_t* const input = args.input.as<uint8_t>();
  ForByteRanges(call, [&](int64_t begin, int64_t end) {
    if (dtype != DType::kFloat32) {
      return simd::LookUpBytes(input + begin, args.table.as<uint8_t>(),
                               call.output().as<uint8_t>() + begin, end - begin);
    }
    std::transform(input + begin, input + end, call.output().as<float>() + begin,
                   [table = args.table.as<float>()](uint8_t byte) { return table[byte]; });
  });
  return absl::OkStatus();
}

constexpr int64_t kChunk = 2048;

// One thread's view of an operand, as if it had the shape of the result.
class BroadcastBytes {
 public:
  BroadcastBytes(const Tensor& tensor, const Shape& shape)
      : data_(tensor.as<uint8_t>()),
        walk_(Walk{shape, BroadcastStrides(tensor.shape, shape.rank())}.Merged()) {
    int dim = walk_.sizes.rank() - 1;
    if (walk_.strides[dim] == 1) run_ = walk_.sizes[dim--];
    repeats_ = run_ * (dim >= 0 ? walk_.sizes[dim] : 1);
  }

  // The elements from `first` on. It may lower `count`, which is at most kChunk.
  const uint8_t* Read(int64_t first, int64_t& count) {
    if (run_ >= kLongRun || run_ == repeats_) {
      count = std::min(count, run_ - first % run_);
      return data_ + walk_.OffsetOf(first);
    }
    if (repeats_ < kChunk) return Gather(first, count);
    // A short run that comes again and again, such as a scalar or a vector along the channels.
    const int64_t start = first - first % repeats_;
    if (start != gathered_) Gather(start, std::min(repeats_, kChunk + run_));
    gathered_ = start;
    count = std::min(count, start + repeats_ - first);
    return buffer_ + first % run_;
  }

 private:
  static constexpr int64_t kLongRun = 512;

  const uint8_t* Gather(int64_t first, int64_t count) {
    GatherRange(walk_, 1, reinterpret_cast<const std::byte*>(data_), first, count,
                reinterpret_cast<std::byte*>(buffer_));
    return buffer_;
  }

  const uint8_t* data_;
  Walk walk_;
  int64_t run_ = 1;  // elements that lie side by side
  int64_t repeats_;  // elements of the result that one run serves
  int64_t gathered_ = -1;
  uint8_t buffer_[kChunk + kLongRun];
};

void CombineAsFloats(const simd::ByteArithmetic& arithmetic, Activation activation,
                     const uint8_t* left, const uint8_t* right, uint8_t* out, int64_t count) {
  float a[kChunk];
  float b[kChunk];
  simd::DequantizeRow(left, arithmetic.left, a, count);
  simd::DequantizeRow(right, arithmetic.right, b, count);
  simd::Binary(arithmetic.op, a, b, a, count);
  simd::Activate(activation, a, a, count);
  simd::QuantizeRow(a, arithmetic.result, {}, out, count);
}

absl::StatusOr<simd::ElementOp> OperationNamed(std::string_view name) {
  if (name == "add") return simd::ElementOp::kAdd;
  if (name == "sub") return simd::ElementOp::kSub;
  PTERON_REQUIRE(name == "mul", "the operation must be add, sub or mul, not '", name, "'");
  return simd::ElementOp::kMul;
}

absl::Status IntegerBinary(Call& call, const Args<native::IntegerBinary>& args) {
  PTERON_ASSIGN_OR_RETURN(const simd::ElementOp op, OperationNamed(args.operation));
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(args.activation));
  if (call.planning()) {
    for (const Tensor* grid : {&args.left_grid, &args.right_grid, &args.output_grid})
      PTERON_RETURN_IF_ERROR(CheckSingleGrid(grid));
    PTERON_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(args.left.shape, args.right.shape));
    return call.Declare(DType::kUInt8, shape);
  }
  const ByteGrid result = ByteGridOf(args.output_grid);
  const simd::ByteArithmetic arithmetic{op, ByteGridOf(args.left_grid), ByteGridOf(args.right_grid),
                                        result, simd::RangeAfter(activation, result)};
  const bool only_clamps =
      activation.kind == Activation::Kind::kNone || activation.kind == Activation::Kind::kClamp;
  ForByteRanges(call, [&](int64_t first, int64_t end) {
    BroadcastBytes left(args.left, call.output().shape);
    BroadcastBytes right(args.right, call.output().shape);
    for (int64_t count = 0; first < end; first += count) {
      count = std::min(kChunk, end - first);
      const uint8_t* const a = left.Read(first, count);
      const uint8_t* const b = right.Read(first, count);
      uint8_t* const out = call.output().as<uint8_t>() + first;
      if (only_clamps) {
        simd::CombineBytes(arithmetic, a, b, out, count);
      } else {
        CombineAsFloats(arithmetic, activation, a, b, out, count);
      }
    }
  });
  return absl::OkStatus();
}

constexpr Kernel kIntegerElementKernels[] = {
    PTERON_KERNEL(native::kQuantize, Quantize(call, args)),
    PTERON_KERNEL(native::kDequantize, Dequantize(call, args)),
    PTERON_KERNEL(native::kChooseGrid, ChooseGrid(call, args)),
    PTERON_KERNEL(native::kLookup, Lookup(call, args)),
    PTERON_KERNEL(native::kIntegerBinary, IntegerBinary(call, args)),
};

}  // namespace

KernelList IntegerElementKernels() { return {kLinked<kIntegerElementKernels>}; }

}  // namespace pteron::kernels
