// Rotary embedding.
#include "kernels/simd/rotary.h"

#include <algorithm>

#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "ops/transformer.h"

namespace pteron::kernels {
namespace {

absl::Status Plan(Call& call, const Args<native::Rotary>& args) {
  const Shape& shape = args.input.shape;
  const int rank = shape.rank();
  bool fits = rank > 0 && args.cos.rank() == rank && args.sin.rank() == rank &&
              args.cos.shape.back() == args.sin.shape.back() &&
              args.cos.shape.back() <= shape.back() / 2;
  for (int dim = 0; fits && dim < rank - 1; ++dim) {
    for (const Tensor* table : {&args.cos, &args.sin})
      fits = fits && (table->shape[dim] == 1 || table->shape[dim] == shape[dim]);
  }
  PTERON_REQUIRE(fits, "cosines ", args.cos.shape, " and sines ", args.sin.shape,
                 " do not fit an input of ", shape);
  return call.Declare(DType::kFloat32, shape);
}

// Where the table has the angles of each row of the input.
Walk RowsOf(const Tensor& table, const Shape& shape) {
  Walk walk{shape, BroadcastStrides(table.shape, shape.rank())};
  walk.sizes[shape.rank() - 1] = 1;
  return walk.Merged();
}

absl::Status Rotary(Call& call, const Args<native::Rotary>& args) {
  if (call.planning()) return Plan(call, args);
  const int64_t depth = args.input.shape.back();
  const Walk cos = RowsOf(args.cos, args.input.shape);
  const Walk sin = RowsOf(args.sin, args.input.shape);
  // Within a line of rows, each table moves at a steady pace.
  const int64_t line = std::min(cos.sizes.back(), sin.sizes.back());
  call.ForRanges(args.input.element_count() / depth, depth, [&](int64_t row, int64_t end, int) {
    for (int64_t rows = 0; row < end; row += rows) {
      rows = std::min(end - row, line - row % line);
      simd::Rotate({.in = args.input.as<float>() + row * depth,
                    .out = call.output().as<float>() + row * depth,
                    .rows = rows,
                    .depth = depth,
                    .pairs = args.cos.shape.back(),
                    .interleaved = args.interleaved,
                    .cos = args.cos.as<float>() + cos.OffsetOf(row),
                    .sin = args.sin.as<float>() + sin.OffsetOf(row),
                    .cos_stride = cos.strides.back(),
                    .sin_stride = sin.strides.back()});
    }
  });
  return absl::OkStatus();
}

constexpr Kernel kRotaryKernels[] = {PTERON_KERNEL(native::kRotary, Rotary(call, args))};

}  // namespace

KernelList RotaryKernels() { return {kLinked<kRotaryKernels>}; }

}  // namespace pteron::kernels
