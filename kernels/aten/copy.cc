// Operators that rearrange elements, or make them from their arguments.
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "kernels/aten/copy.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "ops/native.h"
#include "ops/rearrange.h"

namespace pteron::kernels {

absl::Status CopyWalk(Call& call, const Tensor& x, const Walk& walk, int64_t start) {
  return CopyWalk(call, x, walk, start, walk.sizes);
}

absl::Status CopyWalk(Call& call, const Tensor& x, const Walk& walk, int64_t start,
                      const Shape& shape) {
  if (call.planning()) return call.Declare(x.dtype, shape);
  StridedCopy{x.element_size(), walk.sizes,          x.at(start),
              walk.strides,     call.output().at(0), walk.sizes.Strides()}
      .Run(&call);
  return absl::OkStatus();
}

absl::StatusOr<Shape> ShapeFrom(std::span<const int64_t> sizes) {
  PTERON_REQUIRE(sizes.size() <= kMaxRank, "rank ", sizes.size(), " is above the limit of ",
                 kMaxRank);
  return Shape(sizes);
}

void FillWith(const Call& call, Scalar scalar) {
  const Tensor& out = call.output();
  std::byte value[8] = {};
  if (scalar.is_real()) {
    StoreAs(out.dtype, value, 0, scalar.real());
  } else {
    StoreAs(out.dtype, value, 0, scalar.integer());
  }
  StridedCopy{out.element_size(), {out.element_count()}, value, {0}, out.at(0), {1}}.Run(&call);
}

absl::StatusOr<Sliced> SliceOf(const Args<aten::SliceCopy>& slice) {
  const Shape& shape = slice.self.shape;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(slice.dim, shape.rank()));
  const int64_t size = shape[dim];
  const auto bound = [&](int64_t given) {
    return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  };
  PTERON_REQUIRE(slice.step > 0, "the step must be positive, not ", slice.step);
  const int64_t step = std::min(slice.step, size + 1);
  const int64_t start = bound(slice.start.value_or(0));
  Sliced part{{shape, shape.Strides()}};
  part.start = start * part.walk.strides[dim];
  part.walk.sizes[dim] =
      CeilDiv(std::max<int64_t>(bound(slice.end.value_or(size)) - start, 0), step);
  part.walk.strides[dim] *= step;
  return part;
}

namespace {

// The bytes of `x`, as the output's dtype and `sizes`, of which one may be -1.
absl::Status Reinterpret(Call& call, const Tensor& x, Integers sizes) {
  const Tensor& out = call.output();
  if (!call.planning()) {
    std::memmove(out.data, x.data, x.byte_size());
    return absl::OkStatus();
  }
  PTERON_ASSIGN_OR_RETURN(const Shape shape, ResolveReshape(x.shape, sizes));
  PTERON_REQUIRE(x.element_size() == out.element_size(), x.dtype, " and ", out.dtype,
                 " differ in size");
  return call.Declare(out.dtype, shape);
}

absl::Status View(Call& call, const Args<aten::ViewCopy>& args) {
  PTERON_REQUIRE(args.self.dtype == call.output().dtype, "a view keeps its dtype");
  return Reinterpret(call, args.self, args.size);
}

absl::Status Permute(Call& call, const Args<aten::PermuteCopy>& args) {
  PTERON_ASSIGN_OR_RETURN(const Walk walk, Permuted(args.self.shape, args.dims));
  return CopyWalk(call, args.self, walk);
}

absl::Status Slice(Call& call, const Args<aten::SliceCopy>& args) {
  PTERON_ASSIGN_OR_RETURN(const Sliced part, SliceOf(args));
  return CopyWalk(call, args.self, part.walk, part.start);
}

absl::Status Flip(Call& call, const Args<aten::Flip>& args) {
  const Shape& shape = args.self.shape;
  Walk walk{shape, shape.Strides()};
  int64_t start = 0;
  for (const int64_t given : args.dims) {
    PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(given, shape.rank()));
    start += (shape[dim] - 1) * walk.strides[dim];
    walk.strides[dim] = -walk.strides[dim];
  }
  return CopyWalk(call, args.self, walk, start);
}

// A size of -1 stays as it is.
absl::Status Expand(Call& call, const Args<aten::ExpandCopy>& args) {
  const Shape& from = args.self.shape;
  PTERON_ASSIGN_OR_RETURN(Shape shape, ShapeFrom(args.size));
  bool fits = shape.rank() >= from.rank();
  for (int dim = 0; fits && dim < from.rank(); ++dim) {
    int64_t& size = shape[shape.rank() - from.rank() + dim];
    if (size == -1) size = from[dim];
    fits = size == from[dim] || from[dim] == 1;
  }
  PTERON_REQUIRE(fits, "cannot expand ", from, " to ", args.size);
  return CopyWalk(call, args.self, {shape, BroadcastStrides(from, shape.rank())});
}

// The pads are (before, after) pairs from the last dimension backwards; a negative one crops.
absl::Status Pad(Call& call, const Args<aten::ConstantPadNd>& args) {
  const Tensor& x = args.self;
  const std::span<const int64_t> pads = args.pad;
  PTERON_REQUIRE(pads.size() % 2 == 0 && std::ssize(pads) / 2 <= x.rank(), "the pads ", pads,
                 " do not fit rank ", x.rank());
  Shape shape = x.shape;
  Shape kept = x.shape;
  Shape before = Shape::Filled(x.rank(), 0);
  for (size_t i = 0; i < pads.size(); i += 2) {
    const int dim = x.rank() - 1 - static_cast<int>(i / 2);
    PTERON_REQUIRE(std::min(pads[i], pads[i + 1]) >= -kMaxTensorBytes &&
                       std::max(pads[i], pads[i + 1]) <= kMaxTensorBytes,
                   "the pads ", pads, " are too large");
    before[dim] = pads[i];
    shape[dim] += pads[i] + pads[i + 1];
    kept[dim] += std::min<int64_t>(pads[i], 0) + std::min<int64_t>(pads[i + 1], 0);
  }
  if (call.planning()) return call.Declare(x.dtype, shape);
  FillWith(call, args.value);
  if (std::ranges::any_of(kept, [](int64_t size) { return size <= 0; })) return absl::OkStatus();
  StridedCopy copy{x.element_size(),    kept,           x.at(0), x.shape.Strides(),
                   call.output().at(0), shape.Strides()};
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (before[dim] < 0) copy.source -= before[dim] * copy.source_strides[dim] * x.element_size();
    if (before[dim] > 0) copy.target += before[dim] * copy.target_strides[dim] * x.element_size();
  }
  copy.Run(&call);
  return absl::OkStatus();
}

absl::Status FromIntegers(Call& call, const Args<native::FromIntegers>& args) {
  const Tensor& out = call.output();
  const std::span<const int64_t> values = args.values;
  if (!call.planning()) {
    CastElements(DType::kInt64, values.data(), out.dtype, out.data, std::ssize(values));
    return absl::OkStatus();
  }
  PTERON_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(args.sizes));
  PTERON_REQUIRE(CheckedByteSize(DType::kInt8, shape.span()) == std::ssize(values), values.size(),
                 " values do not fill the shape ", shape);
  return call.Declare(out.dtype, shape);
}

absl::Status Require(Call& call, const Args<native::Require>& args) {
  const Tensor& condition = args.condition;
  PTERON_REQUIRE(condition.element_count() == 1, "the condition has the shape ", condition.shape);
  PTERON_REQUIRE(call.planning() || LoadAs<double>(condition.dtype, condition.data, 0) != 0,
                 Printable(args.message));
  return absl::OkStatus();
}

constexpr Kernel kCopyKernels[] = {
    PTERON_KERNEL(aten::kViewCopy, View(call, args)),
    PTERON_KERNEL(aten::kPermuteCopy, Permute(call, args)),
    PTERON_KERNEL(aten::kSliceCopy, Slice(call, args)),
    PTERON_KERNEL(aten::kFlip, Flip(call, args)),
    PTERON_KERNEL(aten::kExpandCopy, Expand(call, args)),
    PTERON_KERNEL(aten::kConstantPadNd, Pad(call, args)),
    PTERON_KERNEL(native::kBitCast, Reinterpret(call, args.input, args.input.shape.span())),
    PTERON_KERNEL(native::kFromIntegers, FromIntegers(call, args)),
    PTERON_KERNEL(native::kRequire, Require(call, args)),
};

}  // namespace

KernelList CopyKernels() { return {kLinked<kCopyKernels>}; }

}  // namespace pteron::kernels
